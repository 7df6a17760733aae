// Package docs holds the manual, and the tests that keep it true.
package docs

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("..")
	goBlock    = regexp.MustCompile("(?s)```go\n(.*?)```")
	jsBlock    = regexp.MustCompile("(?s)```js\n(.*?)```")
	tsBlock    = regexp.MustCompile("(?s)```ts\n(.*?)```")
	localLink  = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\d _-]`)
)

func readAll(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if (name == ".git" || path.Base(name) == "node_modules") && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), extension, err)
	}
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Every block of Go, JavaScript or TypeScript is an excerpt from a file that the other tests compile or run.
func TestCodeInDocsIsRealCode(t *testing.T) {
	for extension, blocks := range map[string]*regexp.Regexp{".go": goBlock, ".js": jsBlock, ".ts": tsBlock} {
		var sources strings.Builder
		for _, source := range readAll(t, extension) {
			sources.WriteString(squeeze(source) + "\n")
		}
		for page, text := range readAll(t, ".md") {
			for _, block := range blocks.FindAllStringSubmatch(text, -1) {
				if !strings.Contains(sources.String(), squeeze(block[1])) {
					t.Errorf("%s shows code that no %s file has:\n%s", page, extension, block[1])
				}
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, anchors := readAll(t, ".md"), map[string]bool{}
	for page, text := range pages {
		for _, title := range heading.FindAllStringSubmatch(text, -1) {
			anchors[page+"#"+strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
		}
	}
	for page, text := range pages {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target := path.Join(path.Dir(page), cmp.Or(link[1], path.Base(page)))
			if link[2] != "" && !anchors[target+"#"+link[2]] {
				t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
