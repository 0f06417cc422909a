apiVersion: v1
items:
- apiVersion: v1
  binaryData:
    trust.json.gz: H4sIAAAAAAAA/7TTzYobMQwH8FcpOg+J5W/Pseylz1D2YNnSxpDMhBlnKYR59zILLWm7PeZmgS39+AvfQeblkjuM0Of5TG2qh8rvx77c1n58Rxhg4TIvFcb7x411P+RS+Nq5vrQ3Xve36ylr58eSHSkMSnsOgmSoplR9YVsRI5oag5eqVECP1mKMURMbnylyiAm9gQGubXpC119gGL/fYcoXhhFggPrXJKkcTXSWkDCWYIt1rmQWVtUmcuyrddEJUk4hk4leKLpcdDZKMGm7t2RpU+ttnvag2rT25Vb2coURvvIXWhrLAbZt+A3p6jOKQeu190g5eEqIOiRFUaKuZIyxCrWlELIQiSNhDjpJiUzRGhap/1Aeh/XWz3uR/3TgJw7y4rVgNbYgSvSSEjEnLM6SdqYa0tFb7Uixykblqp0n60QXFYyt+F8HPjgItu31Y/fPXtDTY396ntvrNsCcb/20p1nOjaf+7eXh/8IAbV1vvMAIp96v63g8nue3Nh34R75cz3wo8wW2bfsZAAD//wvvL738AwAA
  kind: ConfigMap
  metadata:
    annotations:
      toolbind.dev/subject: MCPServer sales crm stored sha256:1e1ecb2f5931bf73e438f8bafa80d54e2b46672053db3aa54a4121973c43b9e1
    labels:
      toolbind.dev/trust: 808d17c0147c56939e2e0b71f290e682
    name: crm-trust-87b04e58961f9a99
    namespace: sales
- apiVersion: v1
  binaryData:
    trust.json.gz: H4sIAAAAAAAA/7TTzYobMQwH8FcpOg+J5W/Pseylz1D2YNnSxpDMhBlnKYR59zILLWm7PeZmgS39+AvfQeblkjuM0Of5TG2qh8rvx77c1n58Rxhg4TIvFcb7x411P+RS+Nq5vrQ3Xve36ylr58eSHSkMSnsOgmSoplR9YVsRI5oag5eqVECP1mKMURMbnylyiAm9gQGubXpC119gGL/fYcoXhhFggPrXJKkcTXSWkDCWYIt1rmQWVtUmcuyrddEJUk4hk4leKLpcdDZKMGm7t2RpU+ttnvag2rT25Vb2coURvvIXWhrLAbZt+A3p6jOKQeu190g5eEqIOiRFUaKuZIyxCrWlELIQiSNhDjpJiUzRGhap/1Aeh/XWz3uR/3TgJw7y4rVgNbYgSvSSEjEnLM6SdqYa0tFb7Uixykblqp0n60QXFYyt+F8HPjgItu31Y/fPXtDTY396ntvrNsCcb/20p1nOjaf+7eXh/8IAbV1vvMAIp96v63g8nue3Nh34R75cz3wo8wW2bfsZAAD//wvvL738AwAA
  kind: ConfigMap
  metadata:
    annotations:
      toolbind.dev/subject: MCPServer sales crm stored sha256:1e1ecb2f5931bf73e438f8bafa80d54e2b46672053db3aa54a4121973c43b9e1
    labels:
      toolbind.dev/trust: central
    name: crm-trust-9bd197237ecdc4fa0ed7ad3f66003bb8
    namespace: toolbind-system
- apiVersion: v1
  binaryData:
    trust.json.gz: H4sIAAAAAAAA/7TTzYobMQwH8FcpOg+J5W/Pseylz1D2YNnSxpDMhBlnKYR59zILLWm7PeZmgS39+AvfQeblkjuM0Of5TG2qh8rvx77c1n58Rxhg4TIvFcb7x411P+RS+Nq5vrQ3Xve36ylr58eSHSkMSnsOgmSoplR9YVsRI5oag5eqVECP1mKMURMbnylyiAm9gQGubXpC119gGL/fYcoXhhFggPrXJKkcTXSWkDCWYIt1rmQWVtUmcuyrddEJUk4hk4leKLpcdDZKMGm7t2RpU+ttnvag2rT25Vb2coURvvIXWhrLAbZt+A3p6jOKQeu190g5eEqIOiRFUaKuZIyxCrWlELIQiSNhDjpJiUzRGhap/1Aeh/XWz3uR/3TgJw7y4rVgNbYgSvSSEjEnLM6SdqYa0tFb7Uixykblqp0n60QXFYyt+F8HPjgItu31Y/fPXtDTY396ntvrNsCcb/20p1nOjaf+7eXh/8IAbV1vvMAIp96v63g8nue3Nh34R75cz3wo8wW2bfsZAAD//wvvL738AwAA
  kind: ConfigMap
  metadata:
    annotations:
      toolbind.dev/subject: MCPServer sales crm stored sha256:9b690fcca2e44663f3a48b3f7c67e2a88dd2d6a8597d5d2d1c70e942e2075b91
    labels:
      toolbind.dev/trust: central
    name: crm-trust-8ed03133ec5377466d764b385a6a08d7
    namespace: toolbind-system
- apiVersion: v1
  binaryData:
    trust.json.gz: H4sIAAAAAAAA/zzJQQrCQAxG4bv86+JYQRe5jIwzkQ7aiSSxXZTcXYri7vG9DXfROTsILvK8tV4PlZfk+jZPy4gBykW0gjb0PLPtYS8uINiUT+cLHTFA1s76fZy1TCDsvLZHu/5lTL+MiPgEAAD//05/IVB6AAAA
  kind: ConfigMap
  metadata:
    annotations:
      toolbind.dev/subject: ToolBinding sales crm stored
    labels:
      toolbind.dev/trust: central
    name: crm-trust-9d21c905089b627c96fc55afcca1d73d
    namespace: toolbind-system
kind: List
