// Package shell writes commands for people to paste into a POSIX shell.
package shell

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[-A-Za-z0-9_./:=,@+]+$`)

// Command returns a line that a shell splits into exactly these words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Kubectl returns a kubectl command.
func Kubectl(args ...string) string { return "kubectl " + Command(args...) }

// Berth returns a command of the kubectl plugin.
func Berth(args ...string) string { return "kubectl berth " + Command(args...) }
