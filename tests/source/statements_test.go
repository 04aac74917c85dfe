package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// hidesAction is false for an initializer that only gets what its statement then tests: a declaration, or
// the results of one call.
func hidesAction(init ast.Stmt, tested ast.Node) bool {
	assignment, ok := init.(*ast.AssignStmt)
	if !ok {
		return init != nil
	}
	if assignment.Tok == token.DEFINE {
		return false
	}
	call, ok := assignment.Rhs[0].(*ast.CallExpr)
	if !ok || assignment.Tok != token.ASSIGN || len(assignment.Rhs) > 1 || types.ExprString(call.Fun) == "append" {
		return true
	}
	isTested := false
	ast.Inspect(tested, func(n ast.Node) bool {
		if e, ok := n.(ast.Expr); ok && types.ExprString(e) != "_" {
			same := func(target ast.Expr) bool { return types.ExprString(target) == types.ExprString(e) }
			isTested = isTested || slices.ContainsFunc(assignment.Lhs, same)
		}
		return true
	})
	return !isTested
}

func hiddenActions(t *testing.T, name string, text any) (places []token.Position) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	check.OK(t, err)
	ast.Inspect(file, func(n ast.Node) bool {
		hides := false
		switch s := n.(type) {
		case *ast.IfStmt:
			hides = hidesAction(s.Init, s.Cond)
		case *ast.SwitchStmt:
			hides = hidesAction(s.Init, s.Body)
		}
		if hides {
			places = append(places, files.Position(n.Pos()))
		}
		return true
	})
	return places
}

func TestNoActionHidesInAnInitializer(t *testing.T) {
	eachSource(t, func(name string) {
		for _, place := range hiddenActions(t, name, nil) {
			t.Errorf("%v: give this statement's action a line of its own", place)
		}
	})
}

func TestHiddenActionsAreFound(t *testing.T) {
	for statement, want := range map[string]int{
		"if err := f(); err != nil {}": 0, "if x.y, err = f(); err != nil {}": 0, "switch n, err = f(); { case n > 0: }": 0,
		"if log(); ready {}": 1, "if n++; n > 3 {}": 1, "if n += 2; n > 3 {}": 1, "if c <- 1; ok {}": 1, "if x = y; x {}": 1,
		"if all = append(all, 1); len(all) > 2 {}": 1, "if _ = f.Close(); err != nil {}": 1, "if x = f(); y {}": 1, "switch f(); {}": 1,
	} {
		check.Equal(t, statement, len(hiddenActions(t, "sample.go", "package p; func _() { "+statement+" }")), want)
	}
}
