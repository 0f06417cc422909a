package testenv

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Confined returns a user with the rights of "toolbind-operator" or "toolbind-gateway" in a confined installation: the
// shipped role in some namespaces only, and cluster-wide just its rules for what has no namespace.
func (c *Cluster) Confined(ctx context.Context, role string, namespaces ...string) (*rest.Config, error) {
	var shipped rbacv1.ClusterRole
	if err := c.Client.Get(ctx, client.ObjectKey{Name: role}, &shipped); err != nil {
		return nil, err
	}
	user := role + "-of-" + namespaces[0]
	wide := &rbacv1.ClusterRole{Name: user}
	for _, rule := range shipped.Rules {
		rule.Resources = slices.DeleteFunc(rule.Resources, func(resource string) bool {
			return !slices.Contains([]string{"namespaces", "mutatingwebhookconfigurations", "subjectaccessreviews", "tokenreviews"}, resource)
		})
		if len(rule.Resources)+len(rule.NonResourceURLs) > 0 {
			wide.Rules = append(wide.Rules, rule)
		}
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	err := errors.Join(
		c.Client.Create(ctx, wide),
		c.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
			Name: user, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
		}),
		c.Client.Create(ctx, &rbacv1.RoleBinding{
			Namespace: Namespace, Name: user, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role},
		}))
	for _, namespace := range namespaces {
		err = errors.Join(err, c.Grant(ctx, namespace, user, role))
	}
	return c.User(user), err
}
