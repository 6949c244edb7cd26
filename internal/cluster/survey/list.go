package survey

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// List reads a whole collection, a page at a time, and keeps the items that pass every filter.
func List[Item, Page runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (Page, error), options metav1.ListOptions, filters ...func(Item) bool,
) ([]Item, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	var items []Item
	err := pages.EachListItemWithAlloc(ctx, options, func(object runtime.Object) error {
		item := object.(Item)
		for _, keep := range filters {
			if !keep(item) {
				return nil
			}
		}
		items = append(items, item)
		return nil
	})
	return items, err
}
