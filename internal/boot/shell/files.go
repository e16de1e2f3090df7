package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

func (r *runner) abs(name string) string {
	if !strings.HasPrefix(name, "/") {
		name = strings.TrimSuffix(r.State.dir, "/") + "/" + name
	}
	return path.Clean(name)
}

// read returns a file's content, which is unknown unless the user data wrote it.
func (r *runner) read(name trace.Text) trace.Text {
	if name.String() == "/dev/null" {
		return trace.Text{}
	}
	if file, ok := r.State.files.Get(r.abs(name.String())); ok && name.Known() {
		return file.Content
	}
	return name.Unknown()
}

func (r *runner) write(name trace.Text, content trace.Text, appending bool) {
	target := r.abs(name.String())
	if strings.HasPrefix(target, "/dev/") {
		return
	}
	file, existed := r.State.files.Get(target)
	switch {
	case appending && existed:
		content = r.Record.Concat(file.Content, content)
	case appending:
		content = r.Record.Concat(trace.Plain(trace.Unknown+"\n"), content)
	case !existed:
		// A file of the AMI keeps its mode when it is overwritten.
		file.NotExecutable = !strings.HasPrefix(target, "/etc/eks/") && !strings.HasPrefix(target, "/usr/bin/")
	}
	file.Content = content
	r.State.files = r.State.files.With(target, file)
}

// redirected runs body with its input and output redirected.
func (r *runner) redirected(redirects []*syntax.Redirect, body func()) {
	stdin := r.stdin
	defer func() { r.stdin = stdin }()
	var target *trace.Text
	appending := false
	for _, redirect := range redirects {
		switch redirect.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			r.stdin = new(r.heredoc(redirect))
		case syntax.WordHdoc:
			r.stdin = new(trace.Concat(r.word(redirect.Word), trace.Plain("\n")))
		case syntax.RdrIn:
			r.stdin = new(r.read(r.word(redirect.Word)))
		case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll, syntax.RdrClob, syntax.DplOut:
			if redirect.N != nil && redirect.N.Value != "1" {
				continue
			}
			target = new(r.word(redirect.Word))
			if redirect.Op == syntax.DplOut {
				target = new(trace.Plain("/dev/stderr"))
			}
			appending = redirect.Op == syntax.AppOut || redirect.Op == syntax.AppAll
		}
	}
	switch {
	case r.State.dead:
	case target == nil:
		body()
	default:
		r.write(*target, r.capture(body), appending)
	}
}

func (r *runner) heredoc(redirect *syntax.Redirect) trace.Text {
	if redirect.Hdoc == nil {
		return trace.Text{}
	}
	quoted := strings.ContainsAny(r.written(redirect.Word).String(), `'"\`)
	parts := make([]trace.Text, 0, 8)
	for i, part := range redirect.Hdoc.Parts {
		lit, ok := part.(*syntax.Lit)
		if !ok {
			parts = append(parts, r.joined(r.part(part, true)))
			continue
		}
		text := r.literal(lit)
		if redirect.Op == syntax.DashHdoc {
			lines := text.Split("\n")
			for n, line := range lines {
				if n > 0 || i == 0 {
					lines[n] = line.TrimLeft("\t")
				}
			}
			text = trace.Join(lines, "\n")
		}
		if !quoted {
			text = unescape(text, "$`\\")
		}
		parts = append(parts, text)
	}
	return r.Record.Concat(parts...)
}

func (r *runner) input() trace.Text {
	if r.stdin == nil {
		return unknown
	}
	return *r.stdin
}

func isOption(arg trace.Arg) bool { return arg.Len() > 1 && arg.String()[0] == '-' }

// operands separates a command's options from the rest.
func operands(args []trace.Arg) (options string, rest []trace.Text) {
	for _, arg := range args {
		if isOption(arg) {
			options += arg.String()
		} else {
			rest = append(rest, arg.Text)
		}
	}
	return options, rest
}

func (r *runner) cat(args []trace.Arg) {
	options, files := operands(args)
	if options != "" {
		r.external()
		return
	}
	r.State.status = 0
	if len(files) == 0 {
		r.print(r.input())
	}
	for _, name := range files {
		content := r.read(name)
		if name.String() == "-" {
			content = r.input()
		}
		if !content.Known() {
			r.State.status = unknownStatus
		}
		r.print(content)
	}
}

func (r *runner) tee(args []trace.Arg) {
	options, files := operands(args)
	for _, name := range files {
		r.write(name, r.input(), strings.Contains(options, "a"))
	}
	r.print(r.input())
	r.State.status = 0
}

// copyFile follows cp, mv, ln and install in their plainest form: one file to a new name.
func (r *runner) copyFile(args []trace.Arg) {
	_, names := operands(args)
	r.external()
	if len(names) < 2 {
		return
	}
	from := names[len(names)-2]
	to := names[len(names)-1]
	if strings.HasSuffix(to.String(), "/") {
		to = trace.Concat(to, trace.Plain(path.Base(from.String())))
	}
	r.State.files = r.State.files.With(r.abs(to.String()), trace.File{Content: r.read(from)})
}

// chmod errs toward executable: it sets the bit on every file, whatever it names.
func (r *runner) chmod() {
	for name, file := range r.State.files.Files() {
		if file.NotExecutable {
			r.State.files = r.State.files.With(name, trace.File{Content: file.Content})
		}
	}
	r.external()
}

// touched makes unknown the files that a command may have changed.
func (r *runner) touched(name string, args []trace.Arg) {
	inPlace := func(arg trace.Arg) bool { return isOption(arg) && strings.Contains(arg.String(), "i") }
	if readers[name] || name == "sed" && !slices.ContainsFunc(args, inPlace) {
		return
	}
	for _, arg := range args {
		if isOption(arg) {
			continue
		}
		target := r.abs(arg.String())
		file, written := r.State.files.Get(target)
		if written || target == BootstrapPath || lex.HasPrefix(target, "/etc/kubernetes/", "/var/lib/kubelet/") {
			file.Content = arg.Unknown()
			r.State.files = r.State.files.With(target, file)
		}
	}
}

var readers = lex.Set("grep egrep ls stat head tail wc sha256sum md5sum diff cmp file jq awk cut chown chgrp sysctl logger mkdir systemctl")
