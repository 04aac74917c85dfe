package httpd

import (
	"fmt"
	"net/http"
	"runtime/debug"
)

// CrashOnPanic ends the process when a handler panics. net/http would log the panic and serve on, with
// locks still held and state half changed, while a restart recovers from the store.
func CrashOnPanic(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			switch cause := recover(); cause {
			case nil:
			case http.ErrAbortHandler:
				panic(cause)
			default:
				// Nothing recovers in a new goroutine, so this is a crash like any other to the runtime.
				go panic(fmt.Sprintf("%v\n\nserving %s %.200q\n%s", cause, r.Method, r.URL.Path, debug.Stack()))
				select {}
			}
		}()
		next.ServeHTTP(w, r)
	})
}
