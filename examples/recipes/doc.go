// Package recipes has code to copy for common tasks, one in each file. docs/recipes.md introduces them.
//
// It is a module of its own, so that dblock does not depend on the libraries that are used here.
package recipes
