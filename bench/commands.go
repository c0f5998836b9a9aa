package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

const echoScript = "redis.call('set', KEYS[1], ARGV[1]) return 1"

// workload is the data of a row of commands.
type workload struct {
	verb  string
	keys  []string
	value string
}

func (d *deployment) newWorkload(verb, prefix string, size int) workload {
	w := workload{verb: verb, keys: generateKeys(prefix, min(1024, 8<<20/size)), value: strings.Repeat("x", size)}
	must(d.servers.Client().Pipelined(background, func(p redis.Pipeliner) error {
		for _, key := range w.keys {
			p.Set(background, key, w.value, 0)
		}
		return nil
	}))
	return w
}

func (w workload) key(caller, n int) string { return w.keys[(caller*31+n)%len(w.keys)] }

func (w workload) verify(value string, err error) error {
	if err == nil && len(value) != len(w.value) {
		return errors.New("wrong value")
	}
	return err
}

func (w workload) newGoRedisOperation(rdb redis.UniversalClient) operation {
	script := redis.NewScript(echoScript)
	return map[string]operation{
		"GET": func(ctx context.Context, caller, n int) error {
			return w.verify(rdb.Get(ctx, w.key(caller, n)).Result())
		},
		"SET": func(ctx context.Context, caller, n int) error {
			return rdb.Set(ctx, w.key(caller, n), w.value, 0).Err()
		},
		"EVALSHA": func(ctx context.Context, caller, n int) error {
			return script.Run(ctx, rdb, []string{w.key(caller, n)}, w.value).Err()
		},
		"pipeline of 10 GETs": func(ctx context.Context, caller, n int) error {
			pipe := rdb.Pipeline()
			for i := range 10 {
				pipe.Get(ctx, w.key(caller, n+i))
			}
			_, err := pipe.Exec(ctx)
			return err
		},
	}[w.verb]
}

func (w workload) newRueidisOperation(c rueidis.Client) operation {
	script := rueidis.NewLuaScript(echoScript)
	return map[string]operation{
		"GET": func(ctx context.Context, caller, n int) error {
			return w.verify(c.Do(ctx, c.B().Get().Key(w.key(caller, n)).Build()).ToString())
		},
		"SET": func(ctx context.Context, caller, n int) error {
			return c.Do(ctx, c.B().Set().Key(w.key(caller, n)).Value(w.value).Build()).Error()
		},
		"EVALSHA": func(ctx context.Context, caller, n int) error {
			return script.Exec(ctx, c, []string{w.key(caller, n)}, []string{w.value}).Error()
		},
		"pipeline of 10 GETs": func(ctx context.Context, caller, n int) error {
			cmds := make(rueidis.Commands, 10)
			for i := range cmds {
				cmds[i] = c.B().Get().Key(w.key(caller, n+i)).Build()
			}
			return c.DoMulti(ctx, cmds...)[9].Error()
		},
	}[w.verb]
}

// newClientSubjects returns a subject for rediboot and for each configuration of each peer.
func (d *deployment) newClientSubjects(callers int, newGoRedisSubject func(string, redis.UniversalClient) subject, newRueidisSubject func(rueidis.Client) subject) []subject {
	all := []subject{newGoRedisSubject(productName, d.startApp().Client), newGoRedisSubject("go-redis", d.newGoRedis(callers))}
	for _, client := range d.newAutoPipelines() {
		all = append(all, newGoRedisSubject("AutoPipeline", client))
	}
	for _, client := range d.newRueidisClients() {
		all = append(all, newRueidisSubject(client))
	}
	return all
}

func formatCallerCount(n int) string {
	if n == 1 {
		return "1 caller"
	}
	return fmt.Sprintf("%d callers", n)
}

func newCommandRow(verb string, size, callers int) row {
	sizeText := map[int]string{16: "16 B", 1 << 10: "1 KiB", 1 << 20: "1 MiB"}[size]
	return row{name: fmt.Sprintf("%s, %s, %s", verb, sizeText, formatCallerCount(callers)), subjects: func(d *deployment) []subject {
		w, l := d.newWorkload(verb, "key", size), load{callers: callers, sampleInterval: 7}
		return d.newClientSubjects(callers,
			func(name string, rdb redis.UniversalClient) subject {
				return l.newSubject(name, w.newGoRedisOperation(rdb))
			},
			func(c rueidis.Client) subject { return l.newSubject("rueidis", w.newRueidisOperation(c)) })
	}}
}

// newInterferenceRow ranks small reads by their p99 while one more caller of the same client runs a slow command.
func newInterferenceRow(slowCommand string) row {
	const callers = 16
	return row{name: "p99 of GET, 16 B, 16 callers, beside " + slowCommand, ranksByDelay: true, subjects: func(d *deployment) []subject {
		small := d.newWorkload("GET", "key", 16)
		big := d.newWorkload(map[string]string{"1 MiB SETs": "SET", "1 MiB GETs": "GET"}[slowCommand], "big", 1<<20)
		newSubject := func(name string, rdb redis.UniversalClient) subject {
			slowOperation := big.newGoRedisOperation(rdb)
			if slowOperation == nil {
				slowOperation = func(ctx context.Context, _, _ int) error {
					if err := rdb.Do(ctx, "blpop", "empty", 0.05).Err(); !errors.Is(err, redis.Nil) {
						return err
					}
					return nil
				}
			}
			return subject{name: name, measure: func(duration time.Duration) result {
				var group sync.WaitGroup
				defer group.Wait()
				group.Go(func() { load{callers: 1, sampleInterval: 1}.run(name, slowOperation, duration) })
				r := load{callers: callers, sampleInterval: 1}.run(name, small.newGoRedisOperation(rdb), duration)
				return result{Delay: r.P99}
			}}
		}
		return []subject{newSubject(productName, d.startApp().Client), newSubject("go-redis", d.newGoRedis(callers))}
	}}
}
