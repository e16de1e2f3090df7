package analyzers

// origin says where the words of a signature's log line were checked: in a project's source or binary or,
// if the source is closed, in something public that quotes the line. Only tests and readers use it.
type origin struct {
	project project
	// file holds the words. Where several programs wrap an error, it holds those that the signature goes by.
	file string
	// versions are those that were checked, and others may print the line too. "A to B" is every release
	// from A to B, and for Kubernetes every minor version.
	versions string
	// seenIn stands in for file and versions where the source is closed.
	seenIn string
}

// project is a repository on GitHub, or the name of a program whose source is closed.
type project string

const (
	projectAMI          project = "awslabs/amazon-eks-ami"
	projectAWSSDK       project = "aws/aws-sdk-go-v2"
	projectBash         project = "bminor/bash"
	projectBotocore     project = "boto/botocore"
	projectBottlerocket project = "bottlerocket-os/bottlerocket"
	projectCloudInit    project = "canonical/cloud-init"
	projectCNI          project = "aws/amazon-vpc-cni-k8s"
	projectContainerd   project = "containerd/containerd"
	projectCoreKit      project = "bottlerocket-os/bottlerocket-core-kit"
	projectCoreutils    project = "coreutils/coreutils"
	projectDocker       project = "moby/moby"
	projectGo           project = "golang/go"
	projectGoTOML       project = "pelletier/go-toml"
	projectKubernetes   project = "kubernetes/kubernetes"
	projectLinux        project = "torvalds/linux"
	projectPowerShell   project = "PowerShell/PowerShell"
	projectRustTOML     project = "toml-rs/toml"
	projectSystemd      project = "systemd/systemd"

	closedAWS        project = "AWS's APIs"
	closedEC2Launch1 project = "EC2Launch v1"
	closedEC2Launch2 project = "EC2Launch v2"
	closedHNS        project = "Windows' Host Network Service"
	closedWindowsCNI project = "the CNI of the EKS Windows AMIs"
)

func (p project) file(file, versions string) origin {
	return origin{project: p, file: file, versions: versions}
}

func (p project) seenIn(report string) origin { return origin{project: p, seenIn: report} }

// withVersions is the same file, for a line that was found in other versions than the file's usual ones.
func (o origin) withVersions(versions string) origin {
	o.versions = versions
	return o
}

func kubernetesFile(file string) origin { return projectKubernetes.file(file, "1.23 to 1.37") }

// Kubernetes. A path that starts with k8s.io is under staging/src.
var (
	fromKubeletCommand  = kubernetesFile("cmd/kubelet/app/server.go")
	fromKubeletOptions  = kubernetesFile("cmd/kubelet/app/options/options.go")
	fromKubelet         = kubernetesFile("pkg/kubelet/kubelet.go")
	fromRegistration    = kubernetesFile("pkg/kubelet/kubelet_node_status.go")
	fromRuntimeState    = kubernetesFile("pkg/kubelet/runtime.go")
	fromPLEG            = kubernetesFile("pkg/kubelet/pleg/generic.go")
	fromEviction        = kubernetesFile("pkg/kubelet/eviction/eviction_manager.go")
	fromImageManager    = kubernetesFile("pkg/kubelet/images/image_manager.go")
	fromTaintParser     = kubernetesFile("pkg/util/taints/taints.go")
	fromNodeValidation  = kubernetesFile("pkg/apis/core/validation/validation.go")
	fromNodeRestriction = kubernetesFile("plugin/pkg/admission/noderestriction/admission.go")
	fromNodeAuthorizer  = kubernetesFile("plugin/pkg/auth/authorizer/node/node_authorizer.go")
	fromForbidden       = kubernetesFile("k8s.io/apiserver/pkg/endpoints/handlers/responsewriters/errors.go")
	fromAuthentication  = projectKubernetes.file("k8s.io/apiserver/pkg/endpoints/filters/authentication.go",
		"1.23, 1.37")
	fromWebhookDenial    = kubernetesFile("k8s.io/apiserver/pkg/admission/plugin/webhook/errors/statuserror.go")
	fromWebhookCall      = kubernetesFile("k8s.io/apiserver/pkg/util/webhook/error.go").withVersions("1.23, 1.37")
	fromStatusErrors     = kubernetesFile("k8s.io/apimachinery/pkg/api/errors/errors.go").withVersions("1.37")
	fromClientTransport  = kubernetesFile("k8s.io/client-go/transport/transport.go")
	fromCredentialPlugin = kubernetesFile("k8s.io/client-go/plugin/pkg/client/auth/exec/exec.go")
	fromFeatureGates     = kubernetesFile("k8s.io/component-base/featuregate/feature_gate.go")
	fromDockershim       = kubernetesFile("pkg/kubelet/dockershim").withVersions("1.23")
	fromKubeletBinary    = kubernetesFile("the kubelet binary").withVersions("1.29 to 1.34")
)

// The EKS AMIs. bootstrap.sh was files/bootstrap.sh before v20240213.
var (
	fromBootstrapScript = projectAMI.file("templates/al2/runtime/bootstrap.sh", "v20230501 to v20260304")
	fromAL2Kubeconfig   = projectAMI.file("templates/al2/runtime/kubelet-kubeconfig", "v20240213 to v20260304")
	fromBootstrapStub   = projectAMI.file("templates/al2023/runtime/rootfs/etc/eks/bootstrap.sh",
		"v20241121 to v20260724")
	fromNodeadmChecks  = projectAMI.file("nodeadm/internal/api/validation.go", "v20240213 to v20260724")
	fromNodeadmDecoder = projectAMI.file("nodeadm/internal/api/bridge/decode.go", "v20251023 to v20260724")
	fromNodeadmChain   = projectAMI.file("nodeadm/internal/configprovider/chain.go", "v20251023 to v20260724")
)

func cloudInitFile(file string) origin { return projectCloudInit.file(file, "19.3, 22.2, 26.2") }

// cloud-init.
var (
	fromCloudInitMain = cloudInitFile("cloudinit/cmd/main.py")
	fromCloudInitUtil = cloudInitFile("cloudinit/util.py")
	fromPartHandlers  = cloudInitFile("cloudinit/handlers/__init__.py")
	fromBoothooks     = cloudInitFile("cloudinit/handlers/boot_hook.py")
	fromEC2DataSource = cloudInitFile("cloudinit/sources/DataSourceEc2.py")
	fromURLHelper     = cloudInitFile("cloudinit/url_helper.py")
	fromUserScripts   = cloudInitFile("cloudinit/config/cc_scripts_user.py")
	fromRuncmd        = cloudInitFile("cloudinit/config/cc_runcmd.py")
	fromModuleRunner  = cloudInitFile("cloudinit/config/modules.py").withVersions("22.2, 26.2")
	fromSubprocess    = cloudInitFile("cloudinit/subp.py").withVersions("22.2, 26.2")
	// Later versions crash on an include that they cannot read: see crashedStage.
	fromIncludes = cloudInitFile("cloudinit/user_data.py").withVersions("19.3")
)

// Bottlerocket, whose programs moved to the core kit in 2024.
var (
	fromPluto           = projectCoreKit.file("sources/api/pluto/src/ec2.rs", "2.0.0, 3.1.1")
	fromSettingsClient  = projectCoreKit.file("sources/api/apiclient/src/lib.rs", "2.0.0, 3.1.1")
	fromHostContainers  = projectCoreKit.file("sources/host-ctr/cmd/host-ctr/main.go", "2.0.0, 3.1.1")
	fromCoreKitUnits    = projectCoreKit.file("packages", "3.1.1")
	fromEarlyBootConfig = projectBottlerocket.file("sources/api/early-boot-config/src/settings.rs", "1.9.0, 1.19.0")
	fromRustTOML        = projectRustTOML.file("crates/toml_edit/src/error.rs", "toml_edit 0.22.20")
)

// The runtimes and the VPC CNI. containerd 1 has internal/cri at pkg/cri, core/remotes at remotes and
// cmd/containerd/server at services/server.
var (
	fromSandboxes        = projectContainerd.file("internal/cri/server", "1.6.6, 1.7.27, 2.0.5, 2.3.4")
	fromCRIConfig        = projectContainerd.file("internal/cri/config/config.go", "1.6.6, 1.7.27, 2.0.5, 2.3.4")
	fromRegistryClient   = projectContainerd.file("core/remotes/docker/resolver.go", "1.6.6, 1.7.27, 2.0.5, 2.3.4")
	fromContainerdServer = projectContainerd.file("cmd/containerd/server", "1.6.6, 1.7.27, 2.0.5, 2.3.4")
	fromDockerd          = projectDocker.file("cmd/dockerd/daemon.go", "20.10.25, 25.0.6")
	fromIPAMD            = projectCNI.file("cmd/aws-k8s-agent/main.go", "1.7.10, 1.23.0")
	fromCNIAPIClient     = projectCNI.file("pkg/k8sapi/k8sutils.go", "1.11.4, 1.23.0")
	fromCNIEvents        = projectCNI.file("pkg/awsutils/awsutils.go", "1.23.0")
	fromENIConfig        = projectCNI.file("pkg/eniconfig/eniconfig.go", "1.23.1")
	fromCNIPlugin        = projectCNI.file("cmd/routed-eni-cni-plugin/cni.go", "1.7.10, 1.23.0")
	fromCNIEntryPoint    = projectCNI.file("scripts/entrypoint.sh", "1.10.1, 1.12.0")
)

// The OS and its shells. Windows PowerShell 5.1 is closed, so its words were checked in 6.0.0, which
// is the first open release.
var (
	fromBash       = projectBash.file("execute_cmd.c", "4.2, 5.2")
	fromBashBinary = projectBash.file("the bash binary", "5.2")
	fromCoreutils  = projectCoreutils.file("the base64 and mv binaries", "9.1")
	fromSystemd    = projectSystemd.file("the binaries of Debian's package", "252")
	fromKernel     = projectLinux.file("kernel/panic.c", "commit 023c071f101c")
	fromPowerShell = projectPowerShell.file("src/System.Management.Automation/resources", "6.0.0")
	fromNewService = projectPowerShell.file("src/Microsoft.PowerShell.Commands.Management/resources",
		"6.0.0, 7.6.5")
	fromPowerShellView = projectPowerShell.file("the pwsh binary, with ErrorView at NormalView", "7.6.6")
)

// Libraries whose errors the programs of a node pass on.
var (
	fromGoNetwork      = projectGo.file("src/net/net.go", "1.26")
	fromGoProxy        = projectGo.file("src/net/http/transport.go", "1.26")
	fromGoCertificates = projectGo.file("src/crypto/x509/verify.go", "1.26")
	fromGoErrno        = projectGo.file("src/syscall/zerrors_linux_amd64.go", "1.26")
	fromGoContext      = projectGo.file("src/context/context.go", "1.26")
	fromGoBase64       = projectGo.file("src/encoding/base64/base64.go", "1.26")
	fromGoMultipart    = projectGo.file("src/mime/multipart/multipart.go", "1.26")
	fromGoTOML         = projectGoTOML.file("unstable/parser.go", "2.2.0")
	fromSDKRetries     = projectAWSSDK.file("aws/retry/middleware.go", "1.49.0")
	fromSDKMetadata    = projectAWSSDK.file("feature/ec2/imds/request_middleware.go", "imds 1.20.12")
	fromSDKRole        = projectAWSSDK.file("credentials/ec2rolecreds/provider.go", "credentials 1.21.7")
	fromAWSCLI         = projectBotocore.file("botocore/exceptions.py", "1.43")
)

// Closed sources that several signatures share.
var (
	fromIAMDenial  = closedAWS.seenIn("terraform-aws-modules/terraform-aws-iam#514")
	fromEC2Launch1 = closedEC2Launch1.seenIn("a public copy of its Invoke-Userdata.ps1, signed in 2022-01")
)
