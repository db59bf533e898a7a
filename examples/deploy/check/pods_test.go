package check

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

func pods(t *testing.T) map[string]core.PodSpec {
	return map[string]core.PodSpec{
		"deployment.yaml": deployment(t, "deployment.yaml"),
		"monitor.yaml":    deployment(t, "monitor.yaml"),
		"cronjob.yaml":    cronJob(t).JobTemplate.Spec.Template.Spec,
	}
}

func TestEveryPodIsAdmittedAtTheRestrictedLevel(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	require.NoError(t, err)
	restricted := api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}
	for name, pod := range pods(t) {
		result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &meta.ObjectMeta{}, &pod))
		assert.True(t, result.Allowed, "%s: %s", name, result.ForbiddenDetail())
	}
}

func TestEveryPodReadsItsDSNFromAFileThatFollowsTheSecret(t *testing.T) {
	for name, pod := range pods(t) {
		container := pod.Containers[0]
		require.Len(t, container.VolumeMounts, 1, name)
		mount, volume := container.VolumeMounts[0], pod.Volumes[0]
		assert.Equal(t, volume.Name, mount.Name, name)
		assert.Equal(t, "dblock", volume.Secret.SecretName, name)
		assert.Empty(t, mount.SubPath, "%s: a subPath is never updated", name)
		assert.Equal(t, path.Join(mount.MountPath, "dsn"), dsnFile(container.Args), name)
	}
}
