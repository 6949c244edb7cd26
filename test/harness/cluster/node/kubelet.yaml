# Eviction thresholds are left at kubelet's defaults, because a test depends on them.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/flex
# No image can be pulled again.
imageGCHighThresholdPercent: 100
# Nothing answers there, but without it every pod gets a warning.
clusterDNS: [10.96.0.10]
nodeLeaseDurationSeconds: 12
volumeStatsAggPeriod: 5s
