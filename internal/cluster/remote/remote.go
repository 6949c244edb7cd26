// Package remote connects the kubectl plugin to a cluster: to its API, and through that to the
// `berth` subcommands in the drivers' pods, so that RBAC is the only authentication.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/berth-csi/berth/internal/cluster/objects"
)

// Cluster is a connection to a cluster.
type Cluster struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	config  *rest.Config
}

// Connect returns a connection. It makes no call.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	// At the default of 5 calls a second, releasing a full node would take minutes.
	config.QPS, config.Burst = 200, 400
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{Interface: typed, Dynamic: untyped, config: config}, nil
}

// Run runs a `berth` subcommand in a driver's pod. Stdin may be nil.
// A connection that is cut can look like success, so callers check the output or the effect.
func (c *Cluster) Run(ctx context.Context, driver *corev1.Pod, stdin io.Reader, stdout io.Writer, subcommand string, args ...string) error {
	command := []string{"berth", subcommand}
	if dir := DriverFlag(driver, "state-dir"); dir != "" {
		command = append(command, "--state-dir="+dir)
	}
	request := c.CoreV1().RESTClient().Get().Namespace(driver.Namespace).Resource("pods").Name(driver.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: objects.DriverContainer, Command: append(command, args...), Stdin: stdin != nil, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := c.executor(request.URL())
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	// The library would print its own account of every timeout.
	quiet := klog.NewContext(ctx, klog.Logger{})
	ended := make(chan error, 1)
	go func() {
		ended <- executor.StreamWithContext(quiet, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	}()
	select {
	case err = <-ended:
	case <-ctx.Done():
		// SPDY waits for its upgrade with no regard for the context.
		return ctx.Err()
	}
	if _, exited := errors.AsType[exec.CodeExitError](err); exited && stderr.Len() > 0 {
		return errors.New(strings.TrimSpace(stderr.String()))
	}
	return err
}

// executor works wherever `kubectl exec` does: some proxies pass no WebSocket, and most roles allow no GET.
func (c *Cluster) executor(address *url.URL) (remotecommand.Executor, error) {
	websocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// Ask runs a `berth` subcommand that prints JSON, and returns its answer.
func Ask[Answer any](ctx context.Context, c *Cluster, driver *corev1.Pod, subcommand string, args ...string) (*Answer, error) {
	var stdout bytes.Buffer
	if err := c.Run(ctx, driver, nil, &stdout, subcommand, args...); err != nil {
		return nil, err
	}
	answer := new(Answer)
	if err := json.Unmarshal(stdout.Bytes(), answer); err != nil {
		return nil, fmt.Errorf("reading the answer to `berth %s`: %w", subcommand, err)
	}
	return answer, nil
}

// IsDriver reports whether a pod that has the driver's labels can be trusted as one.
// Any tenant can copy the labels, but one who can run a privileged pod owns the node already.
func IsDriver(pod *corev1.Pod) bool {
	security := driverContainer(pod).SecurityContext
	return security != nil && security.Privileged != nil && *security.Privileged
}

// DriverFlag returns the value that a driver's pod gives to a flag, or "".
func DriverFlag(driver *corev1.Pod, name string) string {
	container := driverContainer(driver)
	words := slices.Concat(container.Command, container.Args)
	for i, word := range slices.Backward(words) {
		if value, ok := strings.CutPrefix(word, "--"+name+"="); ok {
			return value
		}
		if word == "--"+name && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}

func driverContainer(pod *corev1.Pod) corev1.Container {
	for _, container := range pod.Spec.Containers {
		if container.Name == objects.DriverContainer {
			return container
		}
	}
	return corev1.Container{}
}
