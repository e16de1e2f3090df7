package collectors

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads lists that AWS returns in pages.

// ec2PageSize is the largest page that EC2's lists of instances and security groups allow.
const ec2PageSize = 1000

// pager is any of the SDK's paginators.
type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Option)) (Page, error)
}

// allPages returns the items of every page. If a page fails it returns no items, because a part of a list
// would be mistaken for all of it.
func allPages[Page, Option, Item any](
	ctx context.Context, pages pager[Page, Option], items func(Page) []Item,
) ([]Item, error) {
	var found []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, items(page)...)
	}
	return found, nil
}

// listResult is a list as EC2 gave it, or the error that EC2 gave in its place.
type listResult[T any] struct {
	items []T
	err   error
}

// listAll is allPages for a caller that handles the error later.
func listAll[Page, T any](ctx context.Context, pages pager[Page, ec2.Options], items func(Page) []T) listResult[T] {
	found, err := allPages(ctx, pages, items)
	return listResult[T]{items: found, err: err}
}

// factFrom converts a list for the snapshot. If the list could not be read, it records that under the given name,
// and the result's Known is false.
func factFrom[T, E any](notRead *gapList, source string, list listResult[T], convert func(T) E) evidence.Fact[[]E] {
	notRead.record(source, list.err)
	return evidence.Fact[[]E]{Value: lists.Convert(list.items, convert), Known: list.err == nil}
}

// atMost returns the first n items, or all of them if there are fewer.
func atMost[T any](items []T, n int) []T { return items[:min(n, len(items))] }

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// ec2Filter returns one EC2 filter. It escapes wildcards, so that each value matches only itself.
func ec2Filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: lists.Convert(values, wildcards.Replace)}}
}
