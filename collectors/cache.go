package collectors

import (
	"cmp"
	"slices"
	"sync"
)

// cache remembers recent answers from AWS, so that groups and clusters do not ask for the same thing twice. It
// is safe for concurrent use, and its zero value is ready to use.
//
// Copy a value before putting it in a snapshot, because masking rewrites a snapshot in place.
type cache[V any] struct {
	mu sync.Mutex
	// The entries are kept in two generations. When current is full it becomes previous, and the old previous
	// is dropped. An entry that is used again moves back to current.
	current  map[string]*cacheEntry[V]
	previous map[string]*cacheEntry[V]
	// size is the number of entries in a generation. Zero means defaultCacheSize.
	size int
}

const defaultCacheSize = 1000

// cacheEntry is the result of one fetch. Its value and err may be read only after done is closed.
type cacheEntry[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// get returns the key's value. It calls fetch only if no other caller has fetched, or is fetching, that key.
// An error is remembered too.
func (c *cache[V]) get(key string, fetch func() (V, error)) (V, error) {
	values, err := c.getMany([]string{key}, func([]string) (map[string]V, error) {
		value, err := fetch()
		return map[string]V{key: value}, err
	})
	return values[key], err
}

// maxBatch is the most keys in one fetch. It is half of what an EC2 filter accepts.
const maxBatch = 100

// getMany is get for many keys, which it fetches in batches. The result has an entry for every key that AWS
// answered for: the zero value if the answer did not list the key. The keys of a batch that failed have no entry,
// and that batch's error is returned.
func (c *cache[V]) getMany(keys []string, fetch func(keys []string) (map[string]V, error)) (map[string]V, error) {
	entries, newKeys := c.entriesFor(keys)
	for batch := range slices.Chunk(newKeys, maxBatch) {
		values, err := fetch(batch)
		for _, key := range batch {
			entry := entries[key]
			entry.value = values[key]
			entry.err = err
			close(entry.done)
		}
	}
	values := make(map[string]V, len(entries))
	var failure error
	for key, entry := range entries {
		<-entry.done
		if entry.err != nil {
			failure = entry.err
			continue
		}
		values[key] = entry.value
	}
	return values, failure
}

// entriesFor returns an entry for each key. The entries of newKeys were just made, and the caller must fill them.
func (c *cache[V]) entriesFor(keys []string) (entries map[string]*cacheEntry[V], newKeys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil || len(c.current) >= cmp.Or(c.size, defaultCacheSize) {
		c.previous = c.current
		c.current = map[string]*cacheEntry[V]{}
	}
	entries = make(map[string]*cacheEntry[V], len(keys))
	for _, key := range keys {
		entry := cmp.Or(c.current[key], c.previous[key])
		if entry == nil {
			entry = &cacheEntry[V]{done: make(chan struct{})}
			newKeys = append(newKeys, key)
		}
		c.current[key] = entry
		entries[key] = entry
	}
	return entries, newKeys
}
