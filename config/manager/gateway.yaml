apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolbind-gateway
  namespace: toolbind-system
  labels:
    app.kubernetes.io/component: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbind
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolbind
        app.kubernetes.io/component: gateway
    spec:
      serviceAccountName: toolbind-gateway
      # Longer than --drain-delay and --drain-timeout together, so that calls in flight finish.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: toolbind
            app.kubernetes.io/component: gateway
      containers:
      - name: gateway
        image: toolbind:dev
        args:
        - gateway
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: mcp, containerPort: 8080}
        - {name: peer, containerPort: 8443}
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
          requests: {cpu: 100m, memory: 224Mi}
          limits: {memory: 1Gi}
