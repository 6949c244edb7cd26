package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Ask sends a request to the driver that has a state directory, and copies its answer to out.
func Ask(ctx context.Context, stateDir, request, subject string, body io.Reader, out io.Writer) error {
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", Socket(stateDir))
	}}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://berth/"+request+"?subject="+url.QueryEscape(subject), body)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("no running driver answers at %s: start it, or give its --state-dir (%w)", Socket(stateDir), errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(resp.Body)
		return errors.New(strings.TrimSpace(string(message)))
	}
	if _, err = io.Copy(out, resp.Body); err == nil && resp.Trailer.Get(failureTrailer) != "" {
		return errors.New(resp.Trailer.Get(failureTrailer))
	}
	return err
}
