package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func TestKubeletStatisticsMatchWhatWasWritten(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.Run(cluster.Pod("app", "worker-2", ns.CreateClaim(cluster.Claim("data", "berth", "64Mi"))))
	ns.Sh("app", "for i in 1 2 3 4 5; do head -c 4194304 /dev/urandom >/data/$i; done; sync -f /data")
	var size, used, available, inodes int64
	_, err := fmt.Sscan(ns.Sh("app", `eval echo $(stat -f -c '$((%b*%S)) $(((%b-%f)*%S)) $((%a*%S)) $((%c-%d))' /data)`), &size, &used, &available, &inodes)
	require.NoError(t, err)
	assert.InDelta(t, 20*cluster.Mi, used, float64(cluster.Mi))

	cluster.Wait(t, "kubelet's statistics", func(context.Context) error {
		metrics := c.Kubectl(t, "get", "--raw", "/api/v1/nodes/worker-2/proxy/metrics")
		for name, want := range map[string]int64{"capacity_bytes": size, "used_bytes": used, "available_bytes": available, "inodes_used": inodes} {
			line := fmt.Sprintf(`kubelet_volume_stats_%s{namespace=%q,persistentvolumeclaim="data"} %g`, name, ns.Name, float64(want))
			if !strings.Contains(metrics, line+"\n") {
				return fmt.Errorf("they lack %s", line)
			}
		}
		return nil
	})
}

func TestAlertsFireForTheirCausesAndNotOtherwise(t *testing.T) {
	t.Parallel()
	needRoot(t)
	cluster.Output(t, exec.Command(prometheusProgram(t, "promtool"), "test", "rules", "testdata/alerts.yaml"))
}

func TestEveryQueryOfTheRulesAndTheDashboardReturnsData(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.CreateClaim(onNode("worker-1", cluster.Claim("data", "berth", "32Mi")))
	ns.WaitBound("data")
	startPrometheus(t, c)

	for _, query := range append(alertQueries(t), dashboardQueries(t)...) {
		cluster.Wait(t, "data from "+query, func(context.Context) error {
			response, err := c.HTTP().PostForm("http://"+prometheusAddress+"/api/v1/query", url.Values{"query": {"(" + query + ") < +Inf"}})
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var answer struct {
				Error string
				Data  struct{ Result []json.RawMessage }
			}
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
				return err
			}
			return cluster.Expect(len(answer.Data.Result) > 0, "there is none %s", answer.Error)
		})
	}
}

// alertQueries returns each alert's expression without its threshold, which a healthy cluster does not cross.
func alertQueries(t *testing.T) (queries []string) {
	var rule struct {
		Spec struct {
			Groups []struct{ Rules []struct{ Expr string } }
		}
	}
	renderMonitoring(t, "rules", &rule)
	threshold := regexp.MustCompile(` (==|<|>) [0-9.]+$`)
	for _, group := range rule.Spec.Groups {
		for _, alert := range group.Rules {
			// Every alert's text names the node.
			queries = append(queries, "("+threshold.ReplaceAllString(alert.Expr, "")+`) and on (node) up{node="worker-1"}`)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func dashboardQueries(t *testing.T) (queries []string) {
	var configMap struct{ Data map[string]string }
	renderMonitoring(t, "dashboard", &configMap)
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(configMap.Data["berth.json"]), &dashboard))
	variables := strings.NewReplacer("$node", "worker-1", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	for _, variable := range dashboard.Templating.List {
		if match := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query); match != nil {
			queries = append(queries, fmt.Sprintf(`%s{%s!=""}`, match[1], match[2]))
		}
	}
	return queries
}

// renderMonitoring reads the one object that the chart adds for a key of the value "monitoring".
func renderMonitoring[T any](t *testing.T, key string, into *T) {
	t.Helper()
	render := helmTemplate(t, "monitoring: {"+key+": {enabled: true}}")
	render.Args = append(render.Args, "--show-only=templates/monitoring.yaml")
	require.NoError(t, yaml.Unmarshal([]byte(cluster.Output(t, render)), into))
}

// This address is in the cluster's own network.
const prometheusAddress = "127.0.0.1:9090"

// startPrometheus scrapes the pods that the chart's PodMonitor selects, with the labels that the
// Prometheus Operator would give them.
func startPrometheus(t *testing.T, c *cluster.Cluster) {
	var monitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct {
				Port, Path  string
				Relabelings []struct {
					SourceLabels []string
					TargetLabel  string
				}
			}
		}
	}
	renderMonitoring(t, "podMonitor", &monitor)
	endpoint := monitor.Spec.PodMetricsEndpoints[0]
	pods, err := c.Client.CoreV1().Pods(monitor.Metadata.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&monitor.Spec.Selector)})
	require.NoError(t, err)
	require.Len(t, pods.Items, len(c.Workers))

	var config strings.Builder
	fmt.Fprintf(&config, "scrape_configs:\n- job_name: berth\n  scrape_interval: 2s\n  metrics_path: %s\n  relabel_configs:\n", endpoint.Path)
	for _, rule := range endpoint.Relabelings {
		fmt.Fprintf(&config, "  - {source_labels: [%s], target_label: %s}\n", strings.Join(rule.SourceLabels, ", "), rule.TargetLabel)
	}
	config.WriteString("  static_configs:\n")
	for _, pod := range pods.Items {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				if port.Name == endpoint.Port {
					fmt.Fprintf(&config, "  - {targets: [%q], labels: {container: %s, __meta_kubernetes_pod_node_name: %s}}\n",
						net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort))), container.Name, pod.Spec.NodeName)
				}
			}
		}
	}

	dir := t.TempDir()
	file := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(file, []byte(config.String()), 0o600))
	c.Spawn(t, "prometheus", c.Command(prometheusProgram(t, "prometheus"),
		"--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", prometheusAddress))
	t.Cleanup(func() { c.Kill(t, "prometheus") })
}

func prometheusProgram(t *testing.T, name string) string {
	return filepath.Join(cluster.Tool(t, "prometheus"), "usr/bin", name)
}
