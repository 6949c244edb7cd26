package mirror

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

const (
	// Handlers see every object again this often, so that a warning that still holds is renewed.
	resync    = 5 * time.Minute
	indexName = "index"
)

// Object is a pointer to an API type.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store holds the objects of one kind, with one index. Callers must not change them.
type Store[T Object] struct {
	informer cache.SharedIndexInformer
}

// kind says how to mirror one kind of object. The functions are optional.
type kind[T Object] struct {
	source cache.ListerWatcher
	empty  T
	index  func(T) []string
	// trim drops what nothing reads, to save memory.
	trim func(T)
}

func (k kind[T]) store() Store[T] {
	indexers := cache.Indexers{}
	if k.index != nil {
		indexers[indexName] = func(object any) ([]string, error) { return k.index(object.(T)), nil }
	}
	informer := cache.NewSharedIndexInformer(k.source, k.empty, resync, indexers)
	utilruntime.Must(informer.SetTransform(func(object any) (any, error) {
		object.(T).SetManagedFields(nil)
		if k.trim != nil {
			k.trim(object.(T))
		}
		return object, nil
	}))
	return Store[T]{informer}
}

// Get returns an object, or nil. The namespace of a cluster-wide kind is empty.
func (s Store[T]) Get(namespace, name string) T {
	item, _, _ := s.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(T)
	return object
}

// All returns every object, in no order.
func (s Store[T]) All() []T {
	return typed[T](s.informer.GetStore().List())
}

// OnChange calls handle for each object that is added or changed.
func (s Store[T]) OnChange(handle func(T)) {
	_, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(T)) },
		UpdateFunc: func(_, object any) { handle(object.(T)) },
	})
	utilruntime.Must(err)
}

func (s Store[T]) indexed(value string) []T {
	items, err := s.informer.GetIndexer().ByIndex(indexName, value)
	utilruntime.Must(err)
	return typed[T](items)
}

func typed[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}
