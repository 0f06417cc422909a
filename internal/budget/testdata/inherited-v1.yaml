# The window shard of a binding that is gone, which already includes that of counters-v1.yaml.
apiVersion: v1
data:
  counters.json: '{"version":1,"windows":{"9HNCjEpGj2CQ.1h0m0s":{"per":3600000000000,"first":29934720,"counts":[1,0,1,1]}}}'
kind: ConfigMap
metadata:
  annotations:
    toolbind.dev/inherited: 87b04e58
  labels:
    toolbind.dev/budget: "true"
    toolbind.dev/budget-shard: d5da580845b9a0fd896c50b1c8bf9958
  name: desk-budget-0123abcd-w
