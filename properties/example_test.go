package properties_test

import (
	"fmt"
	"log"
	"testing/fstest"
	"time"

	"github.com/rediboot/rediboot/properties"
)

func ExampleLoad() {
	packaged := fstest.MapFS{"application.yml": {Data: []byte(`
spring.data.redis:
  password: ${CACHE_PASSWORD}
  sentinel:
    master: orders
    nodes: s1.example.test, s2.example.test
`)}}
	env, err := properties.Load(
		properties.WithFS(packaged),
		properties.WithEnv("CACHE_PASSWORD=0123"),
		properties.WithArgs("--redis.timeout=1500"),
	)
	if err != nil {
		log.Fatal(err)
	}
	r, err := env.Redis("")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Mode(), r.Addresses(), r.Timeout, r.Password)
	fmt.Println(env.Notes("")[0])
	// Output:
	// sentinel [s1.example.test:26379 s2.example.test:26379] 1.5s ******
	// sentinel mode, because redis.sentinel.master (classpath:application.yml:5) is set
}

func ExampleBind() {
	type Mail struct {
		Relays      []string
		SendTimeout time.Duration
		APIToken    properties.Secret
	}
	env, err := properties.Load(
		properties.WithEnv("MAIL_RELAYS=a.example.test, b.example.test", "MAIL_API_TOKEN=t0ken"),
		properties.WithArgs(),
	)
	if err != nil {
		log.Fatal(err)
	}
	mail, err := properties.Bind(env, "mail", Mail{SendTimeout: time.Minute})
	fmt.Printf("%+v %v\n", mail, err)
	// Output: {Relays:[a.example.test b.example.test] SendTimeout:1m0s APIToken:******} <nil>
}

func ExampleEnvironment_Redis_errors() {
	env, err := properties.FromMap(map[string]string{"redis.pasword": "secret", "redis.port": "sixty"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = env.Redis("")
	fmt.Println(err)
	// Output:
	// properties: invalid configuration:
	//   values in code: redis.pasword: unknown key; the nearest is redis.password
	//   values in code: redis.port: "sixty" must be a whole number
}
