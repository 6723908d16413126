// Package compat checks that the present code still offers what the releases showed their
// users: commands, flags, HCL, defaults, routes, metrics, halt reasons, JSON fields, records,
// and the Go names of examples/embed.
//
// Most tests observe one of these. With -record they observe the newest release, and write
// the result to testdata/release. Otherwise they observe the present code, and compare it
// with those files. Each release has passed these tests, so the newest speaks for all.
package compat
