// Package version holds the version that the build stamps on every binary.
package version

// Version is set by the linker.
var Version = "dev"
