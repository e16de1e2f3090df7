package analyzers

import (
	"strings"
	"testing"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
)

func TestSandboxImageIsLostOnlyWithNoCopy(t *testing.T) {
	const (
		lost, perhaps, kept = "lost", "perhaps", "kept"

		script = "#!/bin/bash\nS=/var/lib/containerd\n"
		format = script + "mkfs.xfs /dev/b\n"
		staged = format + "mount /dev/b /mnt/new\n"
		fstab  = format + "echo '/dev/b /var/lib/containerd xfs defaults 0 2' >> /etc/fstab\n"
		config = "#cloud-config\nfs_setup: [{device: /dev/b, filesystem: xfs}]\n"
		unit   = "echo What=/dev/b > /etc/systemd/system/var-lib-containerd.mount\n"
	)
	for text, want := range map[string]string{
		format + "mount -t xfs -o noatime /dev/b $S/":                     lost,
		format + "mount /dev/b /var/lib":                                  lost,
		format + "mv $S $S.old; mkdir $S; mount /dev/b $S":                lost,
		format + "mount /dev/b $S; cp -a $S/. /tmp/late":                  lost,
		format + unit + "systemctl enable --now var-lib-containerd.mount": lost,
		staged + "mount --bind /mnt/new/containerd $S":                    lost,
		staged + "rm -rf $S; ln -s /mnt/new $S":                           lost,
		script + "rm -rf $S/*":                                            lost,
		script + "find $S -mindepth 1 -delete":                            lost,
		fstab + "mount -a":                                                lost,
		fstab + "mount $S":                                                lost,
		config + "mounts:\n- [/dev/b, /var/lib/containerd]":               lost,

		script + "mount /dev/b $S":                      perhaps,
		format + "[ -b /dev/b ] && mount /dev/b $S":     perhaps,
		format + "mount /dev/b $S; /opt/restore-images": perhaps,

		fstab: kept,
		fstab + "mount /dev/b /mnt/new; rsync -a $S/ /mnt/new; umount /mnt/new; mount -a": kept,
		staged + "mv $S /mnt/new/; ln -s /mnt/new/containerd $S":                          kept,
		staged + "cp -a /var/lib/* /mnt/new; mount /dev/b /var/lib":                       kept,
		staged + "cd $S; cp -a . /mnt/new; mount /dev/b $S":                               kept,
		staged + "tar -C $S -c . | tar -C /mnt/new -x; mount /dev/b $S":                   kept,
		staged + "ln -s /mnt/new $S":                                                      kept,
		format + "mv $S /tmp/old; mkdir $S; mount /dev/b $S; mv /tmp/old/* $S":            kept,
		format + "t=$(mktemp -d); cp -a $S/. $t; mount /dev/b $S":                         kept,
		format + "mount /dev/b $S; ctr -n k8s.io image import /opt/images.tar":            kept,
		format + "mount /dev/b $S; echo 'sandbox_image = \"a/pause\"' > /etc/c.toml":      kept,
		format + "mount /dev/b /var/lib/kubelet; mount /dev/c $S-stargz":                  kept,
		script + "mount -o remount,noatime /; mount --bind $S $S; rm -rf $S/tmpmounts":    kept,
		script + "mount --bind $S /mnt/view":                                              kept,
		config + "mounts:\n- [/dev/b, /var/lib/containerd, xfs, noauto]":                  kept,
	} {
		input := boot.Input{
			UserData: evidence.Document{Text: text + "\n"},
			OS:       evidence.AL2023,
			Kind:     evidence.Karpenter,
		}
		if strings.HasPrefix(text, "#cloud") {
			input.Kind = evidence.SelfManaged
		}
		plan := boot.Replay(input)
		got := kept
		for _, problem := range reviewSandboxImage(plan) {
			got = map[boot.Weight]string{boot.Blocks: lost, boot.Suspect: perhaps}[problem.Weight]
			if plan.Line(problem.Marks[0].At) < 3 {
				t.Errorf("the mark is on line %d of:\n%s", plan.Line(problem.Marks[0].At), text)
			}
		}
		if got != want {
			t.Errorf("%s, want %s, for:\n%s", got, want, text)
		}
	}
}

func (a *account) hideImageStore() {
	a.userData("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n" +
		"--B\nContent-Type: application/node.eks.aws\n\n" + a.template.UserData.Value.Text +
		"--B\nContent-Type: text/x-shellscript\n\n#!/bin/bash\nmkfs.xfs /dev/b\nmount /dev/b /var/lib/containerd\n--B--\n")
}

var _ = addExamples("image-pull-failed",
	accountExample{name: "store-hidden", change: func(a *account) {
		a.hideImageStore()
		a.notReady()
	}, want: want("error image-pull-failed", "error cni-not-ready consequence"), says: want("/var/lib/containerd")},
	accountExample{name: "store-hidden-and-nodes-ready-ok", change: (*account).hideImageStore},
	accountExample{name: "release-that-pulls-ok", change: func(a *account) {
		a.hideImageStore()
		a.scaledToZero()
		a.group.AMIRelease = "v20240910"
	}},
)
