// Model stands in for a language model, so that real hosts can be tested with
// no account and no network. It listens, runs the host, and ends with it:
//
//	model -call 'echo={"text":"hi"}' -record results HOST ARGS...
//
// It makes each call in turn, under whatever name the host gave the tool.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
)

type object = map[string]any

// call is one use of a tool. Only OpenAI's API has namespaces.
type call struct {
	id, namespace, name string
	args                json.RawMessage
}

// tool is a tool, or a group of them, in any of the APIs.
type tool struct {
	Name                        string
	Tools, FunctionDeclarations []tool
}

type script struct {
	record *os.File

	mu    sync.Mutex
	calls []string
	made  int
}

// next records a request, and returns the call to answer it with. There is none
// when all are made, or for a request without our tools, such as one for a title.
func (s *script) next(r *http.Request) *call {
	var body json.RawMessage
	var offer tool
	if json.NewDecoder(r.Body).Decode(&body) != nil || json.Unmarshal(body, &offer) != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	suffix, args, _ := strings.Cut(s.calls[min(s.made, len(s.calls)-1)], "=")
	c := find(offer, suffix)
	if c == nil {
		log.Printf("model: %s is not among %v", suffix, offer.Tools)
		return nil
	}
	fmt.Fprintf(s.record, "%s\n", body)
	if s.made == len(s.calls) {
		return nil
	}
	s.made++
	c.id, c.args = fmt.Sprint("call_", s.made), json.RawMessage(args)
	return c
}

func find(group tool, suffix string) *call {
	for _, t := range append(group.Tools, group.FunctionDeclarations...) {
		if strings.HasSuffix(t.Name, suffix) {
			return &call{namespace: group.Name, name: t.Name}
		} else if c := find(t, suffix); c != nil {
			return c
		}
	}
	return nil
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for suffix, api := range apis {
		if strings.HasSuffix(r.URL.Path, suffix) {
			w.Header().Set("Content-Type", "text/event-stream")
			for _, event := range api(s.next(r)) {
				data, _ := json.Marshal(event)
				if kind, named := event["type"]; named {
					fmt.Fprintf(w, "event: %s\n", kind)
				}
				fmt.Fprintf(w, "data: %s\n\n", data)
			}
			return
		}
	}
	log.Printf("model: nothing at %s %s", r.Method, r.URL.Path)
	http.NotFound(w, r)
}

func main() {
	s := &script{}
	listen := flag.String("listen", "127.0.0.1:7000", "the address to listen on")
	record := flag.String("record", "requests", "write each request that offers our tools to this file")
	flag.Func("call", "the end of a tool's name, = and its arguments; may be repeated", func(c string) error {
		s.calls = append(s.calls, c)
		return nil
	})
	flag.Parse()
	ln, err := net.Listen("tcp", *listen)
	if err == nil {
		s.record, err = os.Create(*record)
	}
	if err == nil {
		go func() { log.Fatal(http.Serve(ln, s)) }()
		host := exec.Command(flag.Arg(0), flag.Args()[1:]...)
		host.Stdout, host.Stderr = os.Stdout, os.Stderr
		err = host.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}
