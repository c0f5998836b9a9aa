package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/rediboot/rediboot/modules/collections"
)

type product struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

var sample = product{Name: "walnut desk", Cents: 24900}

// decodeProduct is how the peers decode: with encoding/json, as the default codec does.
func decodeProduct(data []byte, err error) error {
	if err != nil {
		return err
	}
	var p product
	return json.Unmarshal(data, &p)
}

// typedReads has the peers read the same bytes and decode them in the same way.
type typedReads[V any] struct {
	value  V
	decode func([]byte, error) error
	inMap  bool
	// missEvery, if set, is the interval at which buckets are left empty.
	missEvery int
}

func (t *typedReads[V]) newRow(title string) row {
	const callers = 256
	return row{name: title + ", 256 callers", subjects: func(d *deployment) []subject {
		c, w, l := d.startApp().Collections, workload{keys: generateKeys("product", 1024)}, load{callers: callers, sampleInterval: 7}
		m := collections.NewMap[string, V](c, "products")
		check(m.PutAll(background, buildEntries(w.keys, t.value)))
		buckets := make([]*collections.Bucket[V], len(w.keys))
		for i, key := range w.keys {
			if buckets[i] = collections.NewBucket[V](c, key); t.missEvery == 0 || i%t.missEvery != 0 {
				check(buckets[i].Set(background, t.value))
			}
		}

		all := d.newClientSubjects(callers, func(name string, rdb redis.UniversalClient) subject {
			return l.newSubject(name, func(ctx context.Context, caller, n int) error {
				if t.inMap {
					return t.decode(rdb.HGet(ctx, "products", w.key(caller, n)).Bytes())
				}
				return t.allowMiss(t.decode(rdb.Get(ctx, w.key(caller, n)).Bytes()), redis.Nil)
			})
		}, func(r rueidis.Client) subject {
			return l.newSubject("rueidis", func(ctx context.Context, caller, n int) error {
				if t.inMap {
					return t.decode(r.Do(ctx, r.B().Hget().Key("products").Field(w.key(caller, n)).Build()).AsBytes())
				}
				return t.allowMiss(t.decode(r.Do(ctx, r.B().Get().Key(w.key(caller, n)).Build()).AsBytes()), rueidis.Nil)
			})
		})
		all[0] = l.newSubject(productName, func(ctx context.Context, caller, n int) error {
			if t.inMap {
				return ignoreValue(m.Get(ctx, w.key(caller, n)))
			}
			return t.allowMiss(ignoreValue(buckets[(caller*31+n)%len(buckets)].Get(ctx)), collections.ErrNotFound)
		})
		return all
	}}
}

func (t *typedReads[V]) allowMiss(err, miss error) error {
	if err != nil && t.missEvery > 0 && errors.Is(err, miss) {
		return nil
	}
	return err
}
