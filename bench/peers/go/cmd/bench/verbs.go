package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	verbsNamespace = "default"
	pageSize       = 20
	finalizer      = "bench.example.com/hold"
	fieldOwner     = client.FieldOwner("bench")
)

// subjects are the objects that the verbs are used on.
type subjects[P client.Object] struct {
	client.Client
	live      client.Reader
	empty     func() P
	emptyList func() client.ObjectList
	replicas  func(P) *int32
	observed  func(P) *int64
	// Each object as its author wrote it, as the server last sent it, and in the form for an apply.
	drafts, copies []P
	intents        []*appsapply.DeploymentApplyConfiguration
}

// verbs uses one of the client's verbs on each of some cached objects. It keeps the reply to each
// write, and so does without read-your-writes.
func verbs(argument string) {
	kind, path, _ := strings.Cut(argument, ":")
	file := must(os.ReadFile(path))
	if kind == "custom" {
		(&subjects[*Router]{
			empty:     func() *Router { return &Router{} },
			emptyList: func() client.ObjectList { return &RouterList{} },
			replicas:  func(r *Router) *int32 { return &r.Spec.Replicas },
			observed:  func(r *Router) *int64 { return &r.Status.ObservedGeneration },
		}).serve(file)
		return
	}
	deployments := &subjects[*appsv1.Deployment]{
		empty:     func() *appsv1.Deployment { return &appsv1.Deployment{} },
		emptyList: func() client.ObjectList { return &appsv1.DeploymentList{} },
		replicas:  func(d *appsv1.Deployment) *int32 { return d.Spec.Replicas },
		observed:  func(d *appsv1.Deployment) *int64 { return &d.Status.ObservedGeneration },
	}
	// An apply writes its reply into the intent, so each of the two has its own.
	for range 2 {
		var intents []*appsapply.DeploymentApplyConfiguration
		check(json.Unmarshal(file, &intents))
		deployments.intents = append(deployments.intents, intents...)
	}
	deployments.serve(file)
}

func (s *subjects[P]) serve(file []byte) {
	check(json.Unmarshal(file, &s.drafts))
	s.copies = make([]P, len(s.drafts))

	ctx, manager := context.Background(), newManager(inNamespaces(verbsNamespace))
	s.Client, s.live = manager.GetClient(), manager.GetAPIReader()
	must(manager.GetCache().GetInformer(ctx, s.empty()))
	startSynced(manager)

	serve(func(verb string, number uint64) report {
		result := report{Count: uint64(len(s.drafts))}
		switch verb {
		case "get":
			for _, draft := range s.drafts {
				object := s.empty()
				check(s.live.Get(ctx, client.ObjectKeyFromObject(draft), object))
				result.Checksum += uint64(*s.replicas(object))
			}
		case "list":
			result.Checksum = s.list(ctx, 0)
		case "list-paged":
			result.Checksum = s.list(ctx, pageSize)
		case "delete-all":
			check(s.DeleteAllOf(ctx, s.empty(), client.InNamespace(verbsNamespace)))
		default:
			for index := range s.drafts {
				check(s.write(ctx, verb, int32(number), index))
			}
		}
		return result
	})
}

func (s *subjects[P]) list(ctx context.Context, limit int64) (replicas uint64) {
	options := &client.ListOptions{Namespace: verbsNamespace, Limit: limit}
	for {
		page := s.emptyList()
		check(s.live.List(ctx, page, options))
		check(meta.EachListItem(page, func(object runtime.Object) error {
			replicas += uint64(*s.replicas(object.(P)))
			return nil
		}))
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return replicas
		}
	}
}

func (s *subjects[P]) write(ctx context.Context, verb string, number int32, index int) error {
	if verb == "create" {
		s.copies[index] = s.drafts[index].DeepCopyObject().(P)
	}
	object := s.copies[index]
	scale := func() error { *s.replicas(object) = number; return nil }
	observe := func() { *s.observed(object) = int64(number) }
	changesFromHere := func() client.Patch {
		return client.MergeFromWithOptions(object.DeepCopyObject().(P), client.MergeFromWithOptimisticLock{})
	}
	raw := func(kind types.PatchType, format string) client.Patch {
		return client.RawPatch(kind, fmt.Appendf(nil, format, number))
	}
	const spec = `{"spec":{"replicas":%d}}`

	switch verb {
	case "create":
		check(scale())
		return s.Create(ctx, object)
	case "replace", "update":
		check(scale())
		return s.Update(ctx, object)
	case "edit":
		patch := changesFromHere()
		check(scale())
		return s.Patch(ctx, object, patch)
	case "update-status":
		observe()
		return s.Status().Update(ctx, object)
	case "edit-status":
		patch := changesFromHere()
		observe()
		return s.Status().Patch(ctx, object, patch)
	case "create-or-update":
		// It starts from the cache, which may still lack the last write.
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			_, err := controllerutil.CreateOrUpdate(ctx, s, object, scale)
			return err
		})
	case "create-or-patch":
		_, err := controllerutil.CreateOrPatch(ctx, s, object, scale)
		return err
	case "patch-merge":
		return s.Patch(ctx, object, raw(types.MergePatchType, spec))
	case "patch-strategic":
		return s.Patch(ctx, object, raw(types.StrategicMergePatchType, spec))
	case "patch-json":
		return s.Patch(ctx, object, raw(types.JSONPatchType, `[{"op":"replace","path":"/spec/replicas","value":%d}]`))
	case "patch-status":
		return s.Status().Patch(ctx, object, raw(types.MergePatchType, `{"status":{"observedGeneration":%d}}`))
	case "add-finalizer":
		controllerutil.AddFinalizer(object, finalizer)
		return s.Update(ctx, object)
	case "remove-finalizer":
		controllerutil.RemoveFinalizer(object, finalizer)
		return s.Update(ctx, object)
	case "apply":
		intent := s.intents[index]
		intent.Spec.WithReplicas(number)
		return s.Apply(ctx, intent, fieldOwner, client.ForceOwnership)
	case "apply-status":
		intent := s.intents[len(s.drafts)+index].WithStatus(appsapply.DeploymentStatus().WithObservedGeneration(int64(number)))
		return s.Status().Apply(ctx, intent, fieldOwner, client.ForceOwnership)
	case "scale":
		return s.SubResource("scale").Patch(ctx, object, raw(types.MergePatchType, spec), client.WithSubResourceBody(&autoscalingv1.Scale{}))
	case "delete":
		return s.Delete(ctx, object)
	}
	return fmt.Errorf("unknown command %q", verb)
}
