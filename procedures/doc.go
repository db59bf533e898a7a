// Package procedures has no Go API. The folder holds today's text of each
// stored procedure, and the tests of their contract. The rules that procedures
// share are templates in fragments/, which docs/schema.md explains.
// "make generate" writes them out into the migrations in sql/.
package procedures
