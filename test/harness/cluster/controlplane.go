package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

func (c *Cluster) writeCredentials(t T) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(controlPlaneIP, []net.IP{net.ParseIP(apiServiceIP)}, nil)
	require.NoError(t, err)
	c.write(t, "server.crt", string(certificate))
	c.write(t, "server.key", string(key))

	var tokens strings.Builder
	addUser := func(file, user, group string) {
		token := rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%s,%s\n", token, user, user, group)
		require.NoError(t, clientcmd.WriteToFile(api.Config{
			Clusters:       map[string]*api.Cluster{"test": {Server: "https://" + controlPlaneIP, CertificateAuthorityData: certificate}},
			AuthInfos:      map[string]*api.AuthInfo{user: {Token: token}},
			Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: user}},
			CurrentContext: "test",
		}, file))
	}
	addUser(c.Kubeconfig(), "admin", "system:masters")
	for i, worker := range c.state.Config.Workers {
		addUser(c.path(nodeID(i+1), "kubeconfig"), "system:node:"+worker.Name, "system:nodes")
	}
	c.write(t, "tokens.csv", tokens.String())
}

func (c *Cluster) startControlPlane(t T) {
	t.Helper()
	c.Spawn(t, "etcd", c.Command(c.tool("runtime", "usr/bin/etcd"), "--data-dir="+c.path("etcd"),
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379",
		"--listen-peer-urls=http://127.0.0.1:2380", "--logger=zap", "--log-level=error"))
	c.StartAPIServer(t)
	client := []string{"--kubeconfig=" + c.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
	c.startComponent(t, "kube-scheduler", client, c.state.Config.SchedulerArgs)
	c.startComponent(t, "kube-controller-manager", append(client,
		"--service-account-private-key-file="+c.path("server.key"), "--root-ca-file="+c.path("server.crt"),
		"--flex-volume-plugin-dir="+c.path("flex"), "--node-monitor-grace-period=25s",
	), c.state.Config.ControllerManagerArgs)
}

func (c *Cluster) startComponent(t T, name string, args, extra []string) {
	t.Helper()
	c.Spawn(t, name, c.Command(c.tool("kubernetes", "bin/"+name), append(args, extra...)...))
}

// StopAPIServer kills the API server.
func (c *Cluster) StopAPIServer(t T) {
	t.Helper()
	c.Kill(t, "kube-apiserver")
}

// StartAPIServer starts the API server and waits until it is ready.
func (c *Cluster) StartAPIServer(t T) {
	t.Helper()
	c.startComponent(t, "kube-apiserver", []string{
		"--etcd-servers=http://127.0.0.1:2379", "--advertise-address=" + controlPlaneIP, "--secure-port=443",
		"--tls-cert-file=" + c.path("server.crt"), "--tls-private-key-file=" + c.path("server.key"),
		"--token-auth-file=" + c.path("tokens.csv"), "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=" + serviceRange,
		"--service-account-key-file=" + c.path("server.key"), "--service-account-signing-key-file=" + c.path("server.key"),
		"--kubelet-preferred-address-types=InternalIP",
		// Debian's etcd 3.4 lacks the progress notifications that streamed lists need.
		"--feature-gates=WatchList=false",
	}, c.state.Config.APIServerArgs)
	Wait(t, "the API server to be ready", func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}
