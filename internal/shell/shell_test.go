package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/shell"
)

func TestShellReadsEachWordAsItWasGiven(t *testing.T) {
	words := []string{"plain-1.a/b=c", "", "two words", "it's", `"`, `\`, "$(echo no)", "`echo no`", "$HOME", "~", "*", "a;b", "a|b", "#", "{a,b}", "a\nb", "é"}
	printed, err := exec.Command("sh", "-c", shell.Command(append([]string{"printf", `%s\0`}, words...)...)).Output()
	require.NoError(t, err)
	require.Equal(t, strings.Join(words, "\x00")+"\x00", string(printed))
}

func TestPlainWordsAreNotQuoted(t *testing.T) {
	require.Equal(t, "kubectl berth adopt pvc-1=shop/data", shell.Berth("adopt", "pvc-1=shop/data"))
}
