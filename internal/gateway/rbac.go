package gateway

// The gateway can create and claim a request, but never decide one.
//
// +kubebuilder:rbac:groups=toolbind.dev,resources=mcpservers;toolbindings,verbs=get;list;watch
// +kubebuilder:rbac:groups=toolbind.dev,resources=approvalrequests,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=toolbind.dev,resources=approvalrequests/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=secrets;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=services,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;create;update
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:urls=/openid/v1/jwks,verbs=get
// +kubebuilder:rbac:groups="",namespace=toolbind-system,resources=secrets,verbs=list;watch
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=toolbind-system,resources=leases,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",namespace=toolbind-system,resources=configmaps,verbs=get
