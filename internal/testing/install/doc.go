// Package install has no code. Its tests install dblock in each way that the
// docs give, from outside the checkout. Run them with "make test-install".
package install
