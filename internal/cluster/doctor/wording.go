package doctor

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const itemsShown = 4

// Listed joins the first few items, and counts the rest.
func Listed(items []string, separator string) string {
	if more := len(items) - itemsShown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:itemsShown], separator), more)
	}
	return strings.Join(items, separator)
}

func namesOf[Object metav1.Object](objects []Object) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.GetName()
	}
	return names
}

func listNames[Object metav1.Object](objects []Object) string { return Listed(namesOf(objects), ", ") }

// sentence makes a sentence of an error message.
func sentence(message string) string {
	message = strings.TrimRight(strings.TrimSpace(message), ".")
	if message == "" {
		return ""
	}
	first := []rune(message)[0]
	return strings.ToUpper(string(first)) + message[len(string(first)):] + "."
}

// nearest returns the candidate that a word is most likely a slip for, if any is close.
func nearest(word string, candidates []string) (best string, found bool) {
	word = strings.ToLower(strings.TrimSpace(word))
	least := len(word)/3 + 2
	for _, candidate := range candidates {
		if d := distance(word, strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// distance counts the insertions, deletions and replacements between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
