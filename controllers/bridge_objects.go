package controllers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
)

// BridgeLabel marks the workload of a stdio server, and holds its name. The operator caches no other workloads.
const BridgeLabel = "toolbind.dev/bridge"

const (
	// serverAnnotation leads from a Pod to its MCPServer, whose name may be too long for a label.
	serverAnnotation = "toolbind.dev/server"

	serverContainerName = "server"
	bridgeDir           = "/.toolbind"
	bridgeBinary        = bridgeDir + "/toolbind"
	scratchDir          = "/tmp"
	nobody              = 65532
)

func bridgeSelector(server *v1alpha1.MCPServer) map[string]string {
	return map[string]string{BridgeLabel: connect.BridgeName(server)}
}

func bridgeMeta(server *v1alpha1.MCPServer) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       server.Namespace,
		Name:            connect.BridgeName(server),
		Labels:          bridgeSelector(server),
		OwnerReferences: v1alpha1.OwnedBy("MCPServer", server),
	}
}

func bridgeDeployment(server *v1alpha1.MCPServer, bridgeImage, token string) *appsv1.Deployment {
	return &appsv1.Deployment{
		APIVersion: "apps/v1", Kind: "Deployment",
		ObjectMeta: bridgeMeta(server),
		Spec: appsv1.DeploymentSpec{
			// Sessions live in one Pod's processes, and a claimed volume may not mount twice.
			Replicas: new(int32(1)),
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Selector: &metav1.LabelSelector{MatchLabels: bridgeSelector(server)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: bridgeSelector(server),
					Annotations: map[string]string{
						serverAnnotation: server.Name,
						"kubectl.kubernetes.io/default-container": serverContainerName,
					},
				},
				Spec: bridgePod(server.Spec.Stdio, bridgeImage, token),
			},
		},
	}
}

// bridgePod runs the server's own image under a bridge that an init container copies in. It meets the restricted
// Pod Security level.
func bridgePod(stdio *v1alpha1.StdioServer, bridgeImage, token string) corev1.PodSpec {
	user := cmp.Or(stdio.RunAsUser, nobody)
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	volumes := []corev1.Volume{{Name: "toolbind-bin", VolumeSource: scratch}, {Name: "toolbind-tmp", VolumeSource: scratch}}
	for _, v := range stdio.Volumes {
		volumes = append(volumes, corev1.Volume{Name: v.Name,
			Secret: v.Secret, ConfigMap: v.ConfigMap, EmptyDir: v.EmptyDir, PersistentVolumeClaim: v.PersistentVolumeClaim})
	}
	return corev1.PodSpec{
		ServiceAccountName:           stdio.ServiceAccountName,
		AutomountServiceAccountToken: new(stdio.ServiceAccountName != ""),
		EnableServiceLinks:           new(false),
		ImagePullSecrets:             stdio.ImagePullSecrets,
		Volumes:                      volumes,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: &user, RunAsGroup: &user, FSGroup: &user,
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		InitContainers: []corev1.Container{{
			Name:         "copy-bridge",
			Image:        bridgeImage,
			Command:      []string{"/toolbind", "bridge", "--copy-to", bridgeBinary},
			VolumeMounts: []corev1.VolumeMount{{Name: "toolbind-bin", MountPath: bridgeDir}},
			// A quota wants figures for every container. The same ones add nothing to the Pod's.
			Resources:       stdio.Resources,
			SecurityContext: unprivileged(),
		}},
		Containers: []corev1.Container{serverContainer(stdio, token)},
	}
}

func serverContainer(stdio *v1alpha1.StdioServer, token string) corev1.Container {
	// Whoever can read the Pod, the server itself included, learns only the digest.
	digest := sha256.Sum256([]byte(token))
	env := stdio.Env
	if !slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == "HOME" }) {
		env = slices.Concat([]corev1.EnvVar{{Name: "HOME", Value: scratchDir}}, env)
	}
	mounts := []corev1.VolumeMount{{Name: "toolbind-bin", MountPath: bridgeDir, ReadOnly: true}}
	if !slices.ContainsFunc(stdio.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == scratchDir }) {
		mounts = append(mounts, corev1.VolumeMount{Name: "toolbind-tmp", MountPath: scratchDir})
	}
	command := []string{
		bridgeBinary, "bridge",
		"--listen", ":" + strconv.Itoa(connect.BridgePort),
		"--max-sessions", strconv.Itoa(int(stdio.MaxSessions)),
		"--token-sha256", hex.EncodeToString(digest[:]),
	}
	for _, variable := range env {
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
			command = append(command, "--secret-env="+variable.Name)
		}
	}
	return corev1.Container{
		Name:            serverContainerName,
		Image:           stdio.Image,
		ImagePullPolicy: stdio.ImagePullPolicy,
		Command:         append(command, "--"),
		Args:            slices.Concat(stdio.Command, stdio.Args),
		WorkingDir:      stdio.WorkingDir,
		Env:             env,
		Resources:       stdio.Resources,
		VolumeMounts:    append(mounts, stdio.VolumeMounts...),
		SecurityContext: unprivileged(),
		Ports:           []corev1.ContainerPort{{Name: "mcp", ContainerPort: connect.BridgePort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: &corev1.Probe{
			TCPSocket:     &corev1.TCPSocketAction{Port: intstr.FromString("mcp")},
			PeriodSeconds: 2, TimeoutSeconds: 2, SuccessThreshold: 1, FailureThreshold: 5,
		},
	}
}

func unprivileged() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func bridgeService(server *v1alpha1.MCPServer) *corev1.Service {
	return &corev1.Service{
		APIVersion: "v1", Kind: "Service",
		ObjectMeta: bridgeMeta(server),
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: bridgeSelector(server),
			Ports: []corev1.ServicePort{{
				Name: "mcp", Protocol: corev1.ProtocolTCP, Port: connect.BridgePort, TargetPort: intstr.FromString("mcp"),
			}},
		},
	}
}

// bridgePolicy lets only Toolbind's own Pods reach the bridge. Where policies are not enforced, its token still does.
func bridgePolicy(server *v1alpha1.MCPServer, toolbindNamespace string) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy",
		ObjectMeta: bridgeMeta(server),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: bridgeSelector(server)},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From: []networkingv1.NetworkPolicyPeer{{
					NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: toolbindNamespace}},
					PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": "toolbind"}},
				}},
				Ports: []networkingv1.NetworkPolicyPort{{
					Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(connect.BridgePort)),
				}},
			}},
		},
	}
}
