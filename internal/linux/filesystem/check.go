package filesystem

import "context"

// Exit codes of the checkers.
const (
	e2fsckMended     = 1
	e2fsckDamaged    = 4
	e2fsckFailed     = 8
	xfsRepairDamaged = 1
	xfsRepairHasLog  = 2
)

// Check checks an unmounted filesystem, and reports whether it is left without errors. Unless told to
// repair it changes nothing. A repair never throws an XFS log away.
func Check(ctx context.Context, kind Kind, device string, repair bool) (clean bool, output string, err error) {
	argv := []string{"e2fsck", "-f", "-n", device}
	switch {
	case kind == Ext4 && repair:
		argv = []string{"e2fsck", "-f", "-y", device}
	case kind == XFS && repair:
		argv = []string{"xfs_repair", device}
	case kind == XFS:
		argv = []string{"xfs_repair", "-n", device}
	}
	output, err = setting{}.run(ctx, argv...)
	switch code := exitCode(err); {
	case kind == Ext4 && repair && (code == 0 || code == e2fsckMended):
		err = mendIfOutOfInodes(ctx, device)
		return err == nil, output, err
	case code == 0:
		return true, output, nil
	case kind == Ext4 && code > 0 && code&(e2fsckDamaged|e2fsckFailed) != 0,
		kind == XFS && (code == xfsRepairDamaged || code == xfsRepairHasLog):
		return false, output, nil
	}
	return false, output, err
}

// mendIfOutOfInodes takes back the block that e2fsck loses when it has no inode to make lost+found with.
func mendIfOutOfInodes(ctx context.Context, device string) error {
	super, err := readExt4Superblock(device)
	if err != nil || super.FreeInodes > 0 {
		return err
	}
	return mendInPlace(ctx, "-y", device)
}

// mendInPlace is e2fsck for damage that leaves no file without a name. It makes no lost+found, for want
// of which it would call a filesystem with no free inode damaged.
func mendInPlace(ctx context.Context, mode, device string) error {
	// The number is that of e2fsck's question whether to make it.
	const noLostAndFound = "[problems]\n0x030004 = {\nforce_no = true\nno_ok = true\n}\n"
	_, err := setting{input: noLostAndFound, variables: []string{"E2FSCK_CONFIG=" + inputPath}}.run(ctx, "e2fsck", "-f", mode, device)
	if exitCode(err) == e2fsckMended {
		return nil
	}
	return err
}
