package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// CheckExamples creates, as a dry run, each of Toolbind's resources that a checkout's documentation and samples show.
// It returns every refusal. An unknown field is one.
func CheckExamples(ctx context.Context, admin client.Client, checkout fs.FS) error {
	var failures []error
	for _, root := range []string{"README.md", "docs", "examples", "config/samples"} {
		examples, err := examplesUnder(checkout, root)
		if err != nil {
			return err
		}
		if len(examples) == 0 {
			return fmt.Errorf("found no examples in %s", root)
		}
		for _, example := range examples {
			namespace := &corev1.Namespace{Name: example.GetNamespace()}
			if err := admin.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
			if err := admin.Create(ctx, example.Unstructured, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", example.file, err))
			}
		}
	}
	return errors.Join(failures...)
}

type example struct {
	*unstructured.Unstructured
	file string
}

// examplesUnder finds Toolbind's resources in YAML files, and in Markdown's code blocks and their here-documents.
func examplesUnder(tree fs.FS, root string) (examples []example, err error) {
	err = fs.WalkDir(tree, root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Name() == "node_modules" {
			return fs.SkipDir
		}
		extension := path.Ext(file)
		if extension != ".md" && extension != ".yaml" && extension != ".yml" {
			return nil
		}
		content, err := fs.ReadFile(tree, file)
		streams := []string{string(content)}
		if extension == ".md" {
			streams = streamsInMarkdown(string(content))
		}
		for _, stream := range streams {
			found, err := examplesIn(file, stream)
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			examples = append(examples, found...)
		}
		return err
	})
	return examples, err
}

func streamsInMarkdown(page string) []string {
	var streams []string
	for _, pattern := range []string{"(?ms)^ *```ya?ml\n(.*?)^ *```", `(?ms)<<-? ?'?EOF'?[^\n]*\n(.*?)^ *EOF$`} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
			// A page's shell fills in the address of a server that the reader runs.
			streams = append(streams, regexp.MustCompile(`url: \$\w+`).ReplaceAllString(match[1], "url: https://a.example"))
		}
	}
	return streams
}

func examplesIn(file, stream string) ([]example, error) {
	ours := regexp.MustCompile(`(?m)^ *apiVersion: ` + regexp.QuoteMeta(v1alpha1.GroupVersion.Group) + `/`)
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream)))
	var examples []example
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return examples, nil
		} else if err != nil {
			return nil, err
		}
		if !ours.Match(document) {
			continue
		}
		o := &unstructured.Unstructured{}
		if err := yaml.UnmarshalStrict(document, &o.Object); err != nil {
			return nil, err
		}
		if o.GroupVersionKind().Group != v1alpha1.GroupVersion.Group {
			continue
		}
		if o.GetNamespace() == "" {
			o.SetNamespace("default")
		}
		if o.GetKind() == "ApprovalRequest" {
			// A page may show a decided request, though none can be created so.
			for _, field := range []string{"decision", "decidedBy", "comment"} {
				unstructured.RemoveNestedField(o.Object, "spec", field)
			}
		}
		examples = append(examples, example{o, file})
	}
}
