package driver_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

func requireExit(t *testing.T, err error, want int) {
	t.Helper()
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	require.Equal(t, want, exit.ExitCode(), "%v", err)
}

// requireNoStart starts a driver that must end by itself.
func requireNoStart(t *testing.T, d *driver.Driver, code int, says string) {
	t.Helper()
	d.Spawn()
	requireExit(t, d.Wait(), code)
	require.Regexp(t, says, d.Log())
}

func TestAWrongFlagIsNamedAndNothingIsCreated(t *testing.T) {
	t.Parallel()
	for flags, says := range map[string]string{
		"--pol a=DIR/b":                         "pol",
		"surplus":                               "surplus",
		"--pool DIR/b":                          "NAME=",
		"--pool b=relative":                     "absolute",
		"--pool ../b=DIR/b":                     "pool name",
		"--pool default=DIR/b":                  "default.*twice|twice.*default",
		"--pool b=DIR/pool/":                    "default",
		"--pool b=DIR/pool/inner":               "default",
		"--headroom absent=1Gi":                 "absent",
		"--headroom default=101%":               "101%",
		"--headroom default=-1Gi":               "-1Gi",
		"--headroom default=lots":               "lots",
		"--own-disk absent":                     "absent",
		"--node-id=":                            "node-id",
		"--endpoint tcp://127.0.0.1:0":          "unix",
		"--kubelet-dir relative/to/the/working": "absolute",
	} {
		inParallel(t, flags, func(t *testing.T) {
			dir := sandbox.Dir(t)
			d := driver.New(t, driver.Config{
				Pools: map[string]string{"default": dir + "/pool"}, StateDir: dir + "/state",
				Args: strings.Fields(strings.ReplaceAll(flags, "DIR", dir)),
				Launch: func(cmd *exec.Cmd) error {
					cmd.Dir = dir
					return cmd.Start()
				},
			})
			requireNoStart(t, d, 2, says)
			assert.Empty(t, listing(t, dir))
		})
	}
}

func TestTheProgramAndTheServiceGiveOneVersion(t *testing.T) {
	t.Parallel()
	info := must(start(t).Identity.GetPluginInfo(t.Context(), &csi.GetPluginInfoRequest{}))(t)
	assert.Equal(t, "csi.berth.local", info.GetName())
	assert.NotEmpty(t, info.GetVendorVersion())
	assert.Contains(t, sandbox.Command(t, driver.Binary(t), "--version"), info.GetVendorVersion())
}

func TestASecondDriverTakesNeitherTheSocketNorTheState(t *testing.T) {
	t.Parallel()
	d := start(t)
	for _, flags := range [][]string{{"--endpoint", d.Endpoint()}, {"--state-dir", d.StateDir}} {
		second := driver.New(t, driver.Config{Pools: map[string]string{"second": d.disk.Join("second")}, Args: flags})
		requireNoStart(t, second, 1, "(?i)another")
		assert.Len(t, d.Report().Pools, 1)
		assert.FileExists(t, strings.TrimPrefix(d.Endpoint(), "unix://"))
	}
}

// tcpListeners gives the addresses at which the driver listens, which must be on the IPv4 loopback.
func tcpListeners(t *testing.T, d node) (addresses []string) {
	descriptors := must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.PID())))(t)
	sockets := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have been closed since.
		sockets[target] = true
	}
	for _, table := range must(filepath.Glob("/proc/net/tcp*"))(t) {
		for line := range strings.Lines(string(contents(t, table))) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listening && sockets["socket:["+fields[inode]+"]"] {
				var port int
				require.NoError(t, failure(fmt.Sscanf(fields[local], "0100007F:%X", &port)))
				addresses = append(addresses, net.JoinHostPort("127.0.0.1", fmt.Sprint(port)))
			}
		}
	}
	return addresses
}

const anyPort = "--http-endpoint=127.0.0.1:0"

func get(t *testing.T, d node, path string) (code int, body string) {
	t.Helper()
	var addresses []string
	await(t, "the driver listens", func() bool {
		addresses = tcpListeners(t, d)
		return len(addresses) > 0
	})
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addresses[0]+path, nil))(t)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func TestNoTCPPortIsOpenUnlessAskedFor(t *testing.T) {
	t.Parallel()
	assert.Empty(t, tcpListeners(t, start(t)))
}

func TestTheHTTPEndpointShowsPoolsAndCallsButNoClaim(t *testing.T) {
	t.Parallel()
	d := start(t, anyPort)
	request := named(ext4, "pvc-1").Request()
	request.Parameters["csi.storage.k8s.io/pvc/name"] = "payroll"
	id := must(d.Controller.CreateVolume(t.Context(), request))(t).GetVolume().GetVolumeId()
	for path, patterns := range map[string][]string{
		"/healthz": nil, "/readyz": nil, "/pools": {`"name": ?"default"`}, "/placement/" + id: {`"size": ?33554432`},
		"/metrics": {
			`berth_pool_volumes{pool="default"} 1\n`, `berth_pool_healthy{pool="default"} 1\n`, `berth_volume_healthy{pool="default",volume="pvc-1"} 1\n`,
			`berth_call_duration_seconds_count{code="OK",method="\S*CreateVolume"} 1\n`,
		},
	} {
		code, body := get(t, d, path)
		assert.Equal(t, http.StatusOK, code, path)
		assert.NotContains(t, body, "payroll")
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, body)
		}
	}
	code, _ := get(t, d, "/placement/unknown")
	assert.Equal(t, http.StatusNotFound, code)
}

func TestTheDriverRegistersWithKubeletAndWithdrawsOnSIGTERM(t *testing.T) {
	t.Parallel()
	kubelet := sandbox.Dir(t)
	registry := filepath.Join(kubelet, "plugins_registry")
	require.NoError(t, os.Mkdir(registry, 0o750))
	d := start(t, "--kubelet-dir", kubelet+"/", anyPort)
	// A socket that a killed driver left must not be in the way.
	d.Kill()
	d.Start()
	await(t, "the socket is there", func() bool { return len(listing(t, registry)) == 1 })
	conn := must(grpc.NewClient("unix://"+filepath.Join(registry, listing(t, registry)[0]), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	client := registration.NewRegistrationClient(conn)

	info := must(client.GetInfo(t.Context(), &registration.InfoRequest{}, grpc.WaitForReady(true)))(t)
	assert.Equal(t, registration.CSIPlugin, info.GetType())
	assert.Equal(t, volume.DriverName, info.GetName())
	assert.Equal(t, d.Endpoint(), "unix://"+info.GetEndpoint())
	assert.Contains(t, info.GetSupportedVersions(), "1.0.0")

	for _, accepted := range []bool{false, true} {
		outcome := &registration.RegistrationStatus{PluginRegistered: accepted, Error: map[bool]string{false: "kubelet says no"}[accepted]}
		require.NoError(t, failure(client.NotifyRegistrationStatus(t.Context(), outcome)))
		code, _ := get(t, d, "/readyz")
		assert.Equal(t, accepted, code == http.StatusOK)
		assert.Equal(t, accepted, d.Report().Registered)
	}
	assert.Contains(t, d.Log(), "kubelet says no")

	d.Stop()
	assert.Empty(t, listing(t, registry))
	assert.NoFileExists(t, info.GetEndpoint())
}

func TestAWrongKubeletDirectoryFailsLoudly(t *testing.T) {
	t.Parallel()
	wrong := sandbox.Dir(t)
	d := driver.New(t, driver.Config{Pools: map[string]string{"default": sandbox.Dir(t)}, Args: []string{"--kubelet-dir", wrong}})
	d.Spawn()
	require.Error(t, d.Wait())
	assert.Regexp(t, wrong+".*kubelet|kubelet.*"+wrong, d.Log())
	assert.Empty(t, listing(t, wrong))
}
