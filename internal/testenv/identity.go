package testenv

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// User returns the configuration of a user who has no rights until Grant gives some.
func (c *Cluster) User(name string, groups ...string) *rest.Config {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	return config
}

// ClientFor returns a client with no cache for c.Operator, c.Gateway or a User.
func (c *Cluster) ClientFor(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: c.Client.Scheme(), Mapper: c.Client.RESTMapper()})
}

// Grant gives a user a ClusterRole, such as toolbind-approver, in one namespace.
func (c *Cluster) Grant(ctx context.Context, namespace, user, clusterRole string) error {
	return c.Client.Create(ctx, &rbacv1.RoleBinding{
		Namespace: namespace, GenerateName: clusterRole + "-",
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole},
		Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
}

// Token returns a token of a ServiceAccount, which it creates if need be. With no audience, it is for the API server.
func (c *Cluster) Token(ctx context.Context, namespace, name string, audiences ...string) (string, error) {
	const lifetime = 30 * 24 * time.Hour
	account := &corev1.ServiceAccount{Namespace: namespace, Name: name}
	if err := c.Client.Create(ctx, account); client.IgnoreAlreadyExists(err) != nil {
		return "", fmt.Errorf("create ServiceAccount %s: %w", name, err)
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, ExpirationSeconds: new(int64(lifetime.Seconds())),
	}}
	if err := c.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return "", fmt.Errorf("get a token for ServiceAccount %s: %w", name, err)
	}
	return request.Status.Token, nil
}

func (c *Cluster) component(ctx context.Context, serviceAccount string) (*rest.Config, error) {
	token, err := c.Token(ctx, Namespace, serviceAccount)
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token
	return config, nil
}

// WriteKubeconfig saves a configuration for kubectl and for Toolbind's binaries.
func WriteKubeconfig(config *rest.Config, path string) error {
	const name = "toolbind"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
			Impersonate: config.Impersonate.UserName, ImpersonateGroups: config.Impersonate.Groups,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
