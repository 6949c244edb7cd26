// Package conformance runs csi-sanity, the CSI project's own test suite, against the real driver.
package conformance

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/stretchr/testify/assert"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

// Case is one run of the suite.
type Case struct {
	Name   string
	Driver *driver.Driver
	Kind   driver.Kind
}

// unadvertised matches the reasons for a skip that name something that Berth does not advertise.
var unadvertised = regexp.MustCompile(`(?i)^(ControllerPublishVolume|Controller Publish, UnpublishVolume|ControllerUnpublishVolume|` +
	`(Controller)?Modify ?Volume|GroupControllerService|SNAPSHOT_ACCESSIBILITY_CONSTRAINTS|ControllerGetNodeInfo|NodeGetInfo.controller_get_node_info field) not supported`)

// Run runs the cases, and fails if one skips anything that Berth should serve or leaves anything
// behind. The suite's framework allows one call in a process.
func Run(t *testing.T, cases ...Case) {
	t.Helper()
	for _, c := range cases {
		ginkgo.Describe(c.Name, func() { t.Cleanup(sanity.GinkgoTest(c.config()).Finalize) })
	}
	passed := map[string]int{}
	ginkgo.ReportAfterEach(func(spec ginkgo.SpecReport) {
		if spec.State == types.SpecStatePassed {
			passed[spec.ContainerHierarchyTexts[0]]++
		}
		if spec.State == types.SpecStateSkipped {
			assert.Regexp(t, unadvertised, spec.Failure.Message, "skipped: %s", spec.FullText())
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.RandomSeed, reporter.NoColor, reporter.SilenceSkips = 1, true, true
	if !ginkgo.RunSpecs(t, "csi-sanity", suite, reporter) {
		return
	}
	for _, c := range cases {
		t.Logf("%s: %d specs passed", c.Name, passed[c.Name])
		assert.Positive(t, passed[c.Name])
		c.Driver.RequireEmpty()
	}
}

func (c Case) config() *sanity.TestConfig {
	config := sanity.NewTestConfig()
	config.Address = c.Driver.Endpoint()
	config.TargetPath = filepath.Join(c.Driver.PodsDir(), "target")
	config.StagingPath = filepath.Join(c.Driver.PodsDir(), "staging")
	config.TestVolumeParameters = c.Kind.Parameters()
	config.TestVolumeSize = c.Kind.SmallSize()
	config.TestVolumeExpandSize = config.TestVolumeSize + 32*volume.MiB
	if filesystem := c.Kind.Capability().GetMount().GetFsType(); filesystem != "" {
		config.TestVolumeParameters["csi.storage.k8s.io/fstype"] = filesystem
	}
	if c.Kind == driver.Block {
		config.TestVolumeAccessType = "block"
	}
	return &config
}
