package service

import (
	"embed"
	"net/http"
)

//go:embed page
var page embed.FS

func addPage(mux *http.ServeMux) {
	for path, file := range map[string]string{"/{$}": "page.html", "/mcp": "page.html", "/page.js": "page.js", "/page.css": "page.css"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/"+file) })
	}
}
