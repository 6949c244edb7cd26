package driver_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

type (
	create  = csi.CreateVolumeRequest
	publish = csi.NodePublishVolumeRequest
)

func topology(node string) *csi.Topology {
	return &csi.Topology{Segments: map[string]string{volume.TopologyKey: node}}
}

func TestABadCreateGetsItsCodeAndRemedyAndChangesNothing(t *testing.T) {
	t.Parallel()
	d := start(t)
	before := listing(t, d.disk.Path)
	mount := func(r *create) *csi.VolumeCapability_MountVolume { return r.GetVolumeCapabilities()[0].GetMount() }
	for code, cases := range map[codes.Code]map[string]func(*create){
		codes.InvalidArgument: {
			"name is required":            func(r *create) { r.Name = "" },
			"at most 128":                 func(r *create) { r.Name = strings.Repeat("n", 129) },
			"control character":           func(r *create) { r.Name = "a\x1b[2J" },
			"capabilit":                   func(r *create) { r.VolumeCapabilities = nil },
			"access.mode":                 func(r *create) { r.VolumeCapabilities[0].AccessMode = nil },
			"block|access.type":           func(r *create) { r.VolumeCapabilities[0].AccessType = nil },
			"(?i)block|volumeMode":        func(r *create) { r.VolumeCapabilities = append(r.VolumeCapabilities, driver.Block.Capability()) },
			"only one of":                 func(r *create) { r.VolumeCapabilities = append(r.VolumeCapabilities, driver.XFS.Capability()) },
			"ntfs.*ext4 or xfs":           func(r *create) { mount(r).FsType = "ntfs" },
			"mount options.*at most":      func(r *create) { mount(r).MountFlags = slices.Repeat([]string{"noatime"}, 10_000) },
			"negative":                    func(r *create) { r.CapacityRange.RequiredBytes = -1 },
			"limit":                       func(r *create) { r.CapacityRange.LimitBytes = 1 },
			"pol.*backend, pool, enforce": func(r *create) { r.Parameters["pol"] = "fast" },
			"parameters.*at most":         func(r *create) { r.Parameters["csi.storage.k8s.io/pvc/name"] = strings.Repeat("n", 100_000) },
			"(?i)mutable|attributes":      func(r *create) { r.MutableParameters = map[string]string{"iops": "1"} },
			"source":                      func(r *create) { r.VolumeContentSource = &csi.VolumeContentSource{} },
			"ReadWriteOnce": func(r *create) {
				r.VolumeCapabilities[0].AccessMode.Mode = csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
			},
			"one node|node-local": func(r *create) {
				r.VolumeCapabilities[0].AccessMode.Mode = csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
			},
			"loop": func(r *create) {
				r.Parameters, r.VolumeCapabilities[0] = driver.Unenforced.Parameters(), driver.Block.Capability()
			},
		},
		codes.OutOfRange: {
			"16Mi": func(r *create) { r.CapacityRange = &csi.CapacityRange{RequiredBytes: MiB, LimitBytes: MiB} },
		},
		codes.ResourceExhausted: {
			`"default" on n1 has .* free .* needs 20Gi`: func(r *create) { r.CapacityRange.RequiredBytes = 20 * GiB },

			"Ei":             func(r *create) { r.CapacityRange.RequiredBytes = math.MaxInt64 },
			`no pool "fast"`: func(r *create) { r.Parameters["pool"] = "fast" },
			"quota":          func(r *create) { r.Parameters = driver.Quota.Parameters() },
			"free":           func(r *create) { r.Parameters, r.CapacityRange.RequiredBytes = driver.Unenforced.Parameters(), 20*GiB },
			"n1": func(r *create) {
				r.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{topology("n2")}}
			},
		},
	} {
		for says, spoil := range cases {
			t.Run(says, func(t *testing.T) {
				request := named(ext4, says).Request()
				spoil(request)
				requireCode(t, failure(d.Controller.CreateVolume(t.Context(), request)), code, says)
			})
		}
	}
	d.AwaitReclaim()
	assert.Equal(t, before, listing(t, d.disk.Path))
}

func TestTheSameNameWithAnIncompatibleRequestAlreadyExists(t *testing.T) {
	t.Parallel()
	d := startTwoPools(t)
	v := inUse(t, d, ext4)
	clone := ext4
	clone.FromVolume = d.Created(ext4).ID
	for _, spec := range []driver.Spec{sized(ext4, 64*MiB), sized(xfs, ext4.Size), block, directory, inPool(ext4, "second"), clone} {
		requireCode(t, failure(d.Create(named(spec, v.Name))), codes.AlreadyExists)
	}
	requireKept(t, v, precious)
}

func TestABadPublishGetsItsCodeAndMountsNothing(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := d.Created(ext4)
	require.NoError(t, v.Stage())
	for code, cases := range map[codes.Code]map[string]func(*publish){
		codes.InvalidArgument: {
			"no ID":         func(r *publish) { r.VolumeId = "" },
			"no target":     func(r *publish) { r.TargetPath = "" },
			"no capability": func(r *publish) { r.VolumeCapability = nil },
			"relative":      func(r *publish) { r.TargetPath = "absent/target" },
			"NUL":           func(r *publish) { r.TargetPath += "\x00" },
			"endless":       func(r *publish) { r.TargetPath += strings.Repeat("/d", 10_000) },
		},
		codes.FailedPrecondition: {
			"as block": func(r *publish) { r.VolumeCapability = driver.Block.Capability() },
			"as XFS":   func(r *publish) { r.VolumeCapability = driver.XFS.Capability() },
		},
	} {
		for name, spoil := range cases {
			t.Run(name, func(t *testing.T) {
				request := v.PublishRequest()
				spoil(request)
				requireCode(t, failure(d.Node.NodePublishVolume(t.Context(), request)), code)
			})
		}
	}
	assert.Equal(t, []string{v.StagingPath}, mountsAt(t, d.Dir))
}

func TestOddButValidPathsWorkAcrossARestart(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, directory}, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Created(spec)
		v.StagingPath += " a,b\\040\n/"
		v.Path = filepath.Dir(v.Path) + "//./-o é\t/"
		require.NoError(t, v.Mount())
		d.Restart()
		require.NoError(t, v.Mount())
		require.NoError(t, failure(v.Usage()))
		require.NoError(t, v.Remove())
		d.RequireEmpty()
	})
}

func TestAnIDThatNamesNothingIsNotFoundAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	d := start(t)
	kept := atRest(t, d, directory)
	snapshot := must(kept.Snapshot("kept"))(t)
	pool := string(d.Pool("default").ID)
	before := listing(t, d.disk.Path)
	for _, id := range []string{
		"..", "../volumes", "/", "v-" + pool + "-..", "v-" + pool + "-", kept.ID + "/..", kept.ID + "/data", kept.Name, "\x1b[2J",
		"v-" + pool + "-" + strings.Repeat("0", 32), "s-" + pool + "-" + strings.Repeat("0", 32) + "-n1", snapshot + "/..",
		strings.Replace(kept.ID, pool, strings.Repeat("0", 16), 1),
	} {
		v := *kept
		v.ID = id
		for call, err := range map[string]error{
			"stage": v.Stage(), "publish": v.Publish(), "expand": v.Expand(GiB), "statistics": failure(v.Usage()), "health": failure(v.Problems()),
			"get":          failure(d.Controller.ControllerGetVolume(t.Context(), &csi.ControllerGetVolumeRequest{VolumeId: id})),
			"get snapshot": failure(d.Controller.GetSnapshot(t.Context(), &csi.GetSnapshotRequest{SnapshotId: id})),
			"snapshot":     failure(v.Snapshot("new")),
			"restore":      failure(d.Create(restoreOf(directory, id))),
		} {
			assert.Equal(t, codes.NotFound, status.Code(err), "%s of %q: %v", call, id, err)
		}
		assert.NoError(t, v.Delete(), id)
		assert.NoError(t, d.DeleteSnapshot(id), id)
	}
	assert.Equal(t, before, listing(t, d.disk.Path))
}

func TestANameNeverBecomesAPath(t *testing.T) {
	t.Parallel()
	d := start(t)
	for _, name := range []string{"..", "../../escaped", d.disk.Join("escaped"), "-rf $(x); `y`\n\"", "データ"} {
		v := d.Created(named(ext4, name))
		snapshot := must(v.Snapshot(name))(t)
		for _, path := range listing(t, d.disk.Path) {
			require.Regexp(t, `^(lost\+found|pool(/[-.\w]+)*)$`, path)
			require.NotContains(t, path, "escaped")
		}
		require.NoError(t, v.Delete())
		require.NoError(t, d.DeleteSnapshot(snapshot))
		d.RequireEmpty()
	}
}

func TestOversizedInputGetsAShortRefusalAndStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	d := start(t, "-v", "10")
	v := d.Created(ext4)
	for _, size := range []int{200 << 10, 8 << 20} {
		long := strings.Repeat("x", size)
		stray, badPath, badOption := *v, *v, *v
		stray.ID, badPath.Path, badOption.MountOptions = long, "/"+long, []string{long}
		for call, err := range map[string]error{
			"name": failure(d.Create(named(ext4, long))), "pool": failure(d.Create(inPool(ext4, long))), "snapshot": failure(v.Snapshot(long)),
			"ID": stray.Stage(), "path": badPath.Unpublish(), "option": badOption.Stage(),
			"token": failure(d.Controller.ListVolumes(t.Context(), &csi.ListVolumesRequest{StartingToken: long})),
		} {
			require.Error(t, err, call)
			assert.Less(t, len(err.Error()), 1024, call)
		}
	}
	assert.Less(t, len(d.Log()), 200<<10)
}

func TestSecretsReachNeitherTheLogNorThePool(t *testing.T) {
	t.Parallel()
	d := start(t, "-v", "10")
	const secret = "hunter2-do-not-log"
	secrets := map[string]string{"password": secret}
	request := named(ext4, "logged-name").Request()
	request.Secrets = secrets
	require.NoError(t, failure(d.Controller.CreateVolume(t.Context(), request)))
	v := d.Mounted(named(ext4, "logged-name"))
	for _, id := range []string{v.ID, "unknown", ""} {
		mount := v.PublishRequest()
		mount.VolumeId, mount.Secrets = id, secrets
		mount.VolumeContext = map[string]string{"csi.storage.k8s.io/serviceAccount.tokens": secret}
		for _, err := range []error{
			failure(d.Node.NodePublishVolume(t.Context(), mount)),
			failure(d.Node.NodeStageVolume(t.Context(), &csi.NodeStageVolumeRequest{VolumeId: id, Secrets: secrets})),
			failure(d.Node.NodeExpandVolume(t.Context(), &csi.NodeExpandVolumeRequest{VolumeId: id, Secrets: secrets})),
			failure(d.Controller.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "s", SourceVolumeId: id, Secrets: secrets})),
			failure(d.Controller.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: id, Secrets: secrets})),
		} {
			assert.NotContains(t, status.Convert(err).Message(), secret)
		}
	}
	assert.Contains(t, d.Log(), "logged-name")
	assert.NotContains(t, d.Log(), secret)
	assert.NotContains(t, string(contents(t, recordOf(v))), secret)
}
