package collectors

import (
	"context"
	"sync"
	"time"
)

// This file runs reads at the same time. It sets no limit of its own, because the rate limiter paces the requests.

// inParallel runs the functions at the same time, and waits for all of them.
func inParallel(reads ...func()) {
	forEachParallel(reads, func(read func()) { read() })
}

// forEachParallel calls do for all items at the same time, and waits for every call.
func forEachParallel[T any](items []T, do func(T)) {
	var running sync.WaitGroup
	for _, item := range items {
		running.Go(func() { do(item) })
	}
	running.Wait()
}

// mapParallel calls read for all keys at the same time. It returns the values by key, without those for which read
// returned false.
func mapParallel[V any](keys []string, read func(key string) (value V, keep bool)) map[string]V {
	var mu sync.Mutex
	values := map[string]V{}
	forEachParallel(keys, func(key string) {
		if value, keep := read(key); keep {
			mu.Lock()
			defer mu.Unlock()
			values[key] = value
		}
	})
	return values
}

// sleep waits for the duration. It returns the context's error if the context ends first.
func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
