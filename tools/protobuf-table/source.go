package main

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A typeName identifies a Go type by import path and name.
type typeName struct{ pkg, name string }

// A declaration is a named Go type as its source gives it.
type declaration struct {
	expr    ast.Expr
	imports map[string]string // of its file, by local name
	ownJSON bool              // it has a MarshalJSON method
	numbers map[string]int    // protobuf numbers, by Go field name
}

// A source reads the Go packages of one release, each when it is first needed.
type source struct {
	version  string
	packages map[string]map[string]*declaration
}

// lookup returns nil if this release has no such type.
func (s *source) lookup(name typeName) *declaration {
	if s.packages[name.pkg] == nil {
		s.packages[name.pkg] = readPackage(s.directory(name.pkg))
	}
	return s.packages[name.pkg][name.name]
}

func (s *source) directory(pkg string) string {
	module, within, _ := strings.Cut(strings.TrimPrefix(pkg, "k8s.io/"), "/")
	download := exec.Command("go", "mod", "download", "-json", "k8s.io/"+module+"@"+s.version)
	download.Dir = os.TempDir() // outside any module, so that no go.sum is written
	output, err := download.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", download, err, output)
	}
	var downloaded struct{ Dir string }
	must(0, json.Unmarshal(output, &downloaded))
	return filepath.Join(downloaded.Dir, within)
}

func readPackage(directory string) map[string]*declaration {
	declarations := map[string]*declaration{}
	entry := func(name string) *declaration {
		if declarations[name] == nil {
			declarations[name] = &declaration{}
		}
		return declarations[name]
	}
	for _, file := range must(filepath.Glob(filepath.Join(directory, "*.go"))) {
		switch name := filepath.Base(file); {
		case name == "generated.pb.go":
			for message, numbers := range fieldNumbers(string(must(os.ReadFile(file)))) {
				entry(message).numbers = numbers
			}
		case !strings.HasSuffix(name, "_test.go") && !strings.Contains(name, "generated"):
			readFile(file, entry)
		}
	}
	return declarations
}

func readFile(name string, entry func(string) *declaration) {
	file := must(parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution))
	imports := map[string]string{}
	for _, spec := range file.Imports {
		pkg := must(strconv.Unquote(spec.Path.Value))
		if spec.Name != nil {
			imports[spec.Name.Name] = pkg
		} else {
			imports[path.Base(pkg)] = pkg
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			declared := entry(node.Name.Name)
			declared.expr, declared.imports = node.Type, imports
		case *ast.FuncDecl:
			if node.Recv != nil && node.Name.Name == "MarshalJSON" {
				entry(bareName(node.Recv.List[0].Type)).ownJSON = true
			}
			return false
		}
		return true
	})
}

// bareName gives T for T, *T and pkg.T.
func bareName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return bareName(expr.X)
	case *ast.SelectorExpr:
		return expr.Sel.Name
	}
	return expr.(*ast.Ident).Name
}

var (
	unmarshalHead = regexp.MustCompile(`^\(m \*(\w+)\) Unmarshal\(`)
	unmarshalCase = regexp.MustCompile(`(?s)^(\d+):.*?wrong wireType = %d for field (\w+)"`)
)

// fieldNumbers reads the numbers off the generated Unmarshal methods. The server runs those,
// whereas nothing checks the protobuf tags, and dozens of them are wrong.
func fieldNumbers(code string) map[string]map[string]int {
	messages := map[string]map[string]int{}
	for function := range strings.SplitSeq(code, "\nfunc ") {
		head := unmarshalHead.FindStringSubmatch(function)
		if head == nil {
			continue
		}
		numbers := map[string]int{}
		for _, arm := range strings.Split(function, "\n\t\tcase ")[1:] {
			match := unmarshalCase.FindStringSubmatch(arm)
			numbers[match[2]] = must(strconv.Atoi(match[1]))
		}
		messages[head[1]] = numbers
	}
	return messages
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
