# The keys were made for this file, and guard nothing else.
keyring:
  identity: Zk6W7hNowBt/Jx7+I9ZXMFOTqYRrvfnYN7HNL8vY1g8=
  keys:
  - id: 1
    notBefore: "2026-12-01T00:00:00Z"
    secret: l1WLenLnTcT7cgZY8Le68zrLIXdzEnhLY432Cmeh2kQ=
  version: 1
leases:
  agentSession:
    metadata:
      annotations:
        toolbind.dev/record: '{"version":1798761600000001,"place":{"binding":{"Namespace":"sales","Name":"deal-desk"},"bindingUID":"binding-uid","server":{"Namespace":"shared","Name":"crm"},"serverUID":"server-uid"},"session":"SECOND","destination":"sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef","state":"AQAAAAFwJf6R8m6AMSwSUIBwmMi59jIwO/Zqj3D1MwSb+PnX+KyGWWLMykpygaRsgqZHGr6dJq+mGnPBZ1cYSgxSPT6MnOEsi/bTKGRPCAULv9qIK7OcMZdj","lost":"the
          server restarted or ended it","readTold":true,"losses":2}'
      labels:
        toolbind.dev/conversation: v1
      name: toolbind-conversation-51a4683bdaa49bcaac43d06606e10916
    spec:
      holderIdentity: 10.0.0.1:8443 ABCDEFGH
      leaseTransitions: 0
      renewTime: "2027-01-01T00:00:00.000002Z"
  caller:
    metadata:
      annotations:
        toolbind.dev/record: '{"version":1798761600000001,"place":{"binding":{"Namespace":"sales","Name":"deal-desk"},"bindingUID":"binding-uid","server":{"Namespace":"shared","Name":"crm"},"serverUID":"server-uid"},"lost":"it
          was idle for too long","losses":1}'
      labels:
        toolbind.dev/conversation: v1
      name: toolbind-conversation-be37cbe3b34c18de254c1db4b52134dd
    spec:
      holderIdentity: 10.0.0.1:8443 ABCDEFGH
      leaseTransitions: 0
      renewTime: "2027-01-01T00:00:00.000002Z"
  run:
    metadata:
      annotations:
        toolbind.dev/record: '{"version":1798761600000001,"place":{"binding":{"Namespace":"sales","Name":"deal-desk"},"bindingUID":"binding-uid","server":{"Namespace":"shared","Name":"crm"},"serverUID":"server-uid"},"session":"FIRST","destination":"sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef","state":"AQAAAAHw+6Be9WSDXboD2WRQNxJEGP7KwC8YF1j+GoQv2MgB2b5xZbEwI2D7U8AzwLllz5EUc77DyHMntSK+4Dp72HGbbtQmfIGQTrEe5JMvkN/4ZfwIZ628A5Gq5IURDMb/M/h5bJMiuL0PtkNx8WhCfA86bTnJ8MBG3tRZ2YOIm2i2KUPG5cerluSOYylqEdCAR38SW+lAcT4fbSFbKF0OzYM=","called":true}'
      labels:
        toolbind.dev/conversation: v1
      name: toolbind-conversation-ea89ecc78657b1c0ead9476b20ba7f93
    spec:
      holderIdentity: 10.0.0.1:8443 ABCDEFGH
      leaseTransitions: 2
      renewTime: "2027-01-01T00:00:00.000002Z"
