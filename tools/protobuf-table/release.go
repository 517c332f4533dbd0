package main

import (
	"go/ast"
	"log"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	meta       = "k8s.io/apimachinery/pkg/apis/meta/v1"
	extensions = "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// The forms are the variants of Form in the Rust code.
var builtinForms = map[string]string{
	"string": "Text", "bool": "Bool", "int32": "Int32", "int64": "Int64", "float64": "Double",
}

// The types with a MarshalJSON method. Any other such type stops the generator.
var specialForms = map[typeName]string{
	{meta, "Time"}:      "Time",
	{meta, "MicroTime"}: "MicroTime",
	{meta, "FieldsV1"}:  "Json",
	{"k8s.io/apimachinery/pkg/api/resource", "Quantity"}:   "Quantity",
	{"k8s.io/apimachinery/pkg/runtime", "RawExtension"}:    "Json",
	{"k8s.io/apimachinery/pkg/util/intstr", "IntOrString"}: "IntOrString",
	{extensions, "JSON"}:                         "Json",
	{extensions, "JSONSchemaPropsOrArray"}:       "Either",
	{extensions, "JSONSchemaPropsOrBool"}:        "Either",
	{extensions, "JSONSchemaPropsOrStringArray"}: "Either",
}

// A release collects the messages that the kinds can reach in one version of the API.
type release struct {
	source
	messages table
}

func readRelease(version string, kinds []kind) table {
	r := release{source{version, map[string]map[string]*declaration{}}, table{}}
	for _, k := range kinds {
		if r.lookup(k.goType) != nil {
			r.readMessage(k.goType)
		}
	}
	return r.messages
}

func (r *release) readMessage(name typeName) {
	if r.messages[name] != nil {
		return
	}
	fields := message{}
	r.messages[name] = fields
	declared := r.lookup(name)
	for _, goField := range declared.expr.(*ast.StructType).Fields.List {
		embedded := len(goField.Names) == 0
		var goName string
		if embedded {
			goName = bareName(goField.Type)
		} else {
			goName = goField.Names[0].Name
		}
		if goName == "TypeMeta" {
			continue // travels in the envelope
		}
		tag := reflect.StructTag(must(strconv.Unquote(goField.Tag.Value)))
		options := strings.Split(tag.Get("json"), ",")
		number := declared.numbers[goName]
		if number == 0 || options[0] == "-" {
			log.Fatalf("%s: %v.%s is in only one of the encodings", r.version, name, goName)
		}
		f := field{name: options[0], inline: embedded && options[0] == ""}
		if f.name == "" && !embedded {
			f.name = goName
		}
		r.resolve(&f, goField.Type, name.pkg, declared)
		_, pointer := goField.Type.(*ast.StarExpr)
		applyOptions(&f, pointer, options[1:])
		fields[number] = f
	}
}

// applyOptions works out what encoding/json does with a zero or nil in the field.
func applyOptions(f *field, pointer bool, options []string) {
	omitEmpty, omitZero := slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")
	canBeNil := pointer || f.collection != "" || f.form == "Bytes"
	f.orNull = canBeNil && !omitEmpty && !omitZero
	f.omitZero = !pointer && f.collection == "" && (omitZero || omitEmpty && isScalar(f.form))
	if f.omitZero && !isScalar(f.form) && !strings.HasSuffix(f.form, "Time") {
		log.Fatalf("%s is a struct with omitzero, which the Rust code cannot express", f.name)
	}
}

// isScalar tells whether omitempty has any effect on the form: it has none on a struct.
func isScalar(form string) bool {
	return slices.Contains([]string{"Text", "Bool", "Int32", "Int64", "Double", "Bytes"}, form)
}

// resolve fills in the form and collection of a field from its Go type.
func (r *release) resolve(f *field, expr ast.Expr, pkg string, within *declaration) {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		r.resolve(f, expr.X, pkg, within)
	case *ast.MapType:
		f.collection = "map"
		r.resolve(f, expr.Value, pkg, within)
	case *ast.ArrayType:
		switch element := bareName(expr.Elt); {
		case element == "byte":
			f.form = "Bytes"
		case f.collection == "":
			f.collection = "list"
			r.resolve(f, expr.Elt, pkg, within)
		default:
			log.Fatalf("%s: %s nests collections", r.version, f.name)
		}
	case *ast.SelectorExpr:
		r.resolveNamed(f, typeName{within.imports[bareName(expr.X)], expr.Sel.Name})
	case *ast.Ident:
		if f.form = builtinForms[expr.Name]; f.form == "" {
			r.resolveNamed(f, typeName{pkg, expr.Name})
		}
	default:
		log.Fatalf("%s: %s has a type of the sort %T", r.version, f.name, expr)
	}
}

func (r *release) resolveNamed(f *field, name typeName) {
	declared := r.lookup(name)
	if declared == nil {
		log.Fatalf("%s: no form for %v", r.version, name)
	}
	_, isStruct := declared.expr.(*ast.StructType)
	switch special := specialForms[name]; {
	case special == "Either":
		f.form, f.message = special, name
		r.readMessage(name)
	case special != "":
		f.form = special
	case declared.ownJSON:
		log.Fatalf("%s: %v has a JSON form of its own", r.version, name)
	case isStruct:
		f.form, f.message = "Object", name
		r.readMessage(name)
	case declared.numbers != nil && isTextList(declared.expr):
		f.form = "TextList" // a named []string that travels wrapped in a message
	default:
		r.resolve(f, declared.expr, name.pkg, declared)
	}
}

func isTextList(expr ast.Expr) bool {
	list, ok := expr.(*ast.ArrayType)
	return ok && bareName(list.Elt) == "string"
}
