package directory

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Usage asks the quota, and otherwise gives the result of the last walk.
func (b *Backend) Usage(ctx context.Context, v *pool.Item, _ *mount.Point) (volume.Usage, error) {
	if v.Project != 0 {
		// A project with no inode is not being counted.
		if q, err := v.Pool.Quotas.Get(quota.Project(v.Project)); err == nil && q.Used.Inodes > 0 {
			return volume.Usage{Bytes: amount(v.Size, q.Used.Bytes), Inodes: amount(limit(v.Size).Inodes, q.Used.Inodes)}, nil
		}
	}
	used, err := b.walks.usage(ctx, v.ID(), v.Data())
	return volume.Usage{Bytes: amount(v.Size, used.Bytes), Inodes: volume.Amount{Used: used.Inodes}}, err
}

func amount(total, used int64) volume.Amount {
	return volume.Amount{Total: total, Used: used, Available: max(0, total-used)}
}

// Problems checks the directory and its quota.
func (*Backend) Problems(v *pool.Item, _ *mount.Point) []volume.Problem {
	if _, err := statData(v); errors.Is(err, volume.ErrPrecondition) {
		return []volume.Problem{volume.NewProblem(volume.DataLoss, volume.DataMissing, "%v", err)}
	} else if err != nil {
		return []volume.Problem{volume.NewProblem(volume.Inaccessible, volume.PoolUnusable, "the data cannot be read: check the disk of %s: %v", v.Pool, err)}
	}
	if problem := quotaProblem(v); problem != nil {
		return []volume.Problem{*problem}
	}
	return nil
}

func quotaProblem(v *pool.Item) *volume.Problem {
	if v.Project == 0 {
		return nil
	}
	if err := checkQuota(v); err != nil {
		problem := volume.NewProblem(volume.Degraded, volume.QuotaNotEnforced, "the volume is not held to its size: %v", err)
		return &problem
	}
	return nil
}

func checkQuota(v *pool.Item) error {
	if err := v.Pool.Quotas.Enforced(); err != nil {
		return err
	}
	project, err := quota.ProjectOf(v.Data())
	if err != nil {
		return err
	}
	if project != quota.Project(v.Project) {
		return fmt.Errorf("its directory has left its project: run \"chattr -R -p %d +P %s\"", v.Project, v.Data())
	}
	q, err := v.Pool.Quotas.Get(project)
	if err == nil && q.Limit.Bytes == 0 {
		return errors.New("its limit has been removed: restart its pod to set it again")
	}
	return err
}
