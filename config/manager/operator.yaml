apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolbind-operator
  namespace: toolbind-system
  labels:
    app.kubernetes.io/component: operator
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbind
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolbind
        app.kubernetes.io/component: operator
      annotations:
        toolbind.dev/bridge-image: toolbind:dev
    spec:
      serviceAccountName: toolbind-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: toolbind:dev
        args:
        - operator
        - --gateway-url=http://toolbind-gateway.$(POD_NAMESPACE).svc
        - --bridge-image=$(BRIDGE_IMAGE)
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: BRIDGE_IMAGE
          valueFrom:
            fieldRef: {fieldPath: "metadata.annotations['toolbind.dev/bridge-image']"}
        ports:
        - {name: webhook, containerPort: 9443}
        - {name: metrics, containerPort: 9090}
        - {name: probes, containerPort: 8081}
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
          failureThreshold: 6
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 50m, memory: 208Mi}
          limits: {memory: 1Gi}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 1Mi}
