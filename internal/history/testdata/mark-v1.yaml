apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: toolbind-history
  annotations:
    toolbind.dev/count.v1: "1800"
    toolbind.dev/epoch.v1: "3"
spec:
  acquireTime: "2027-01-01T00:00:00.000001Z"
  renewTime: "2027-01-01T01:00:00.000002Z"
