package collectors

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// cache remembers the reads that were lately wanted, so that groups and clusters share them.
//
// It holds AWS's own answers. Each snapshot gets a copy, since finishing a snapshot rewrites it.
type cache[V any] struct {
	mu sync.Mutex
	// recent holds the reads of this generation, and older those of the one before. A read that is
	// wanted again moves up, so a large audit forgets only what none of its last clusters used.
	recent, older map[string]*read[V]
	// size is the number of reads in a generation. Zero is usualCacheSize.
	size int
}

const usualCacheSize = 1000

type read[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// one returns the key's value, and fetches it unless someone already has.
func (c *cache[V]) one(key string, fetch func() (V, error)) (V, error) {
	values, err := c.many([]string{key}, func([]string) (map[string]V, error) {
		value, err := fetch()
		return map[string]V{key: value}, err
	})
	return values[key], err
}

// maxBatch is half of the values that an EC2 filter takes.
const maxBatch = 100

// many fetches in batches the keys that no one has yet. A key that a batch's answer lacks gets the
// zero value. A key whose batch failed is left out, and the error is that batch's.
func (c *cache[V]) many(keys []string, fetch func(keys []string) (map[string]V, error)) (map[string]V, error) {
	wanted, mine := c.claim(keys)
	for batch := range slices.Chunk(mine, maxBatch) {
		values, err := fetch(batch)
		for _, key := range batch {
			wanted[key].value, wanted[key].err = values[key], err
			close(wanted[key].done)
		}
	}
	values := make(map[string]V, len(wanted))
	var failure error
	for key, read := range wanted {
		<-read.done
		if read.err != nil {
			failure = read.err
			continue
		}
		values[key] = read.value
	}
	return values, failure
}

func (c *cache[V]) claim(keys []string) (wanted map[string]*read[V], mine []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || len(c.recent) >= cmp.Or(c.size, usualCacheSize) {
		c.older = c.recent
		c.recent = map[string]*read[V]{}
	}
	wanted = make(map[string]*read[V], len(keys))
	for _, key := range keys {
		known := cmp.Or(c.recent[key], c.older[key])
		if known == nil {
			known = &read[V]{done: make(chan struct{})}
			mine = append(mine, key)
		}
		c.recent[key] = known
		wanted[key] = known
	}
	return wanted, mine
}

// pager is any of the SDK's paginators.
type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Option)) (Page, error)
}

// all reads every page. Part of a list would pass for the whole, so a failure yields none of it.
func all[Page, Option, Item any](ctx context.Context, pages pager[Page, Option], items func(Page) []Item) ([]Item, error) {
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

// together runs reads that cannot fail one another, and waits for them all.
func together(reads ...func()) {
	forEach(reads, func(read func()) { read() })
}

// forEach runs do on all items at once. The rate limits are what bound the requests.
func forEach[T any](items []T, do func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { do(item) })
	}
	running.Wait()
}

// gather reads a value for each key at once, and leaves out those that are not known.
func gather[V any](keys []string, read func(key string) (value V, known bool)) map[string]V {
	var mu sync.Mutex
	values := map[string]V{}
	forEach(keys, func(key string) {
		if value, known := read(key); known {
			mu.Lock()
			defer mu.Unlock()
			values[key] = value
		}
	})
	return values
}

// first returns at most n items.
func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }
