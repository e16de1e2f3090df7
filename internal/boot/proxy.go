package boot

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file finds the HTTP proxies that the user data sets: in a NodeConfig, in the environment of a bootstrap call, or
// in a systemd file that a script writes.

// Proxy is an HTTP proxy that some of the node's programs use.
type Proxy struct {
	// For says which programs use it, such as "kubelet".
	For string
	// URL is the proxy's address.
	URL trace.Text
	// Bypass lists the hosts that are reached without the proxy, as NO_PROXY does.
	Bypass trace.Text
}

var (
	// proxyVariable matches HTTPS_PROXY=http://proxy:3128 and the like in a systemd file. It captures the name and the
	// value.
	proxyVariable = regexp.MustCompile(`(?i)\b(https?_proxy|no_proxy)=["']?([^\s"']*)`)
	// proxyUse also matches a proxy that is set in a way that replay does not follow, such as in /etc/environment.
	proxyUse = newLinePattern(`(?i)^[^#]*(?:https?_proxy["']? *[=:,]|winhttp set proxy)`, "proxy", "Proxy", "PROXY")
)

// proxiesIn returns the one proxy that some programs' environment variables set, or none.
func proxiesIn(env map[string]trace.Text, programs string) []Proxy {
	// On Windows, a variable of the whole machine is stored under its name with a prefix.
	get := func(name string) trace.Text {
		return firstNonEmpty(env[strings.ToUpper(name)], env[name], env[powershell.MachineScope+name])
	}
	url := firstNonEmpty(get("https_proxy"), get("http_proxy"))
	if url.Len() == 0 {
		return nil
	}
	return []Proxy{{For: programs, URL: url, Bypass: get("no_proxy")}}
}

// nodeConfigProxies returns the proxies in a NodeConfig's spec.instance.environment, which has a table of variables
// for each service, and a default table for all of them.
func nodeConfigProxies(environment *unwrap.Value) (proxies []Proxy) {
	defaults := environment.Get("default").Entries()
	for _, service := range environment.Entries() {
		env := map[string]trace.Text{}
		for _, variable := range slices.Concat(defaults, service.Entries()) {
			env[variable.Key.String()] = variable.Scalar()
		}
		programs := service.Key.String()
		if programs == "default" {
			programs = "every service"
		}
		proxies = append(proxies, proxiesIn(env, programs)...)
	}
	return proxies
}

// scriptProxies returns the proxies in the environment of each bootstrap call, and in the systemd drop-in files that
// the scripts write.
func scriptProxies(plan *Plan) (proxies []Proxy) {
	for _, bootstrap := range plan.Bootstraps {
		if bootstrap.Call != nil {
			proxies = append(proxies, proxiesIn(bootstrap.Call.Env, "bootstrap")...)
		}
	}
	isDropIn := func(name string) bool { return strings.HasSuffix(path.Dir(name), ".service.d") }
	for _, name := range trace.FileNames(plan.Files, isDropIn) {
		service := strings.TrimSuffix(path.Base(path.Dir(name)), ".service.d")
		proxies = append(proxies, proxiesIn(dropInProxyVariables(plan, name), service)...)
	}
	return proxies
}

// dropInProxyVariables returns the proxy variables in a systemd drop-in file and in its environment files.
func dropInProxyVariables(plan *Plan, name string) map[string]trace.Text {
	content := plan.Files[name].Content
	for line := range strings.SplitSeq(content.String(), "\n") {
		if file, found := strings.CutPrefix(line, "EnvironmentFile="); found {
			file = strings.TrimPrefix(file, "-") // a dash makes the file optional
			content = plan.Record.Concat(content, trace.Plain("\n"), plan.Files[file].Content)
		}
	}
	const maxVariables = 200
	env := map[string]trace.Text{}
	for _, match := range proxyVariable.FindAllStringSubmatchIndex(content.String(), maxVariables) {
		variable := content.String()[match[2]:match[3]]
		env[variable] = content.Slice(match[4], match[5])
	}
	return env
}
