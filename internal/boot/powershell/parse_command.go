package powershell

func (p *parser) command(pipe *pipeline) node {
	cmd := &command{place: place{start: p.pos}}
	if p.has("&") && !p.has("&&") || p.at(0) == '.' && among(p.at(1), " \t$('\"{") {
		cmd.operator = p.at(0)
		p.pos++
		p.spaces()
		cmd.name = p.argument()
	} else {
		cmd.name = p.bareWord()
	}
	for {
		cmd.end = p.pos
		p.spaces()
		switch {
		case p.endsStatement() || among(p.at(0), "|&"):
			return cmd
		case p.redirection(pipe):
		case p.has("--%"):
			cmd.args = append(cmd.args, p.verbatim())
		case p.at(0) == '-' && (isLetter(p.at(1)) || p.at(1) == '?'):
			cmd.args = append(cmd.args, p.parameter())
		case p.at(0) == '<':
			p.reject(p.pos, "PowerShell has no < operator")
		default:
			cmd.args = append(cmd.args, p.argumentList())
		}
	}
}

func (p *parser) redirection(pipe *pipeline) bool {
	n := 0
	if among(p.at(0), "123456*") {
		n = 1
	}
	if p.at(n) != '>' {
		return false
	}
	output := n == 0 || among(p.at(0), "1*")
	p.pos += n + 1
	if p.accept("&1") || p.accept("&2") {
		return true
	}
	appending := p.accept(">")
	p.spaces()
	if file := p.argument(); output {
		pipe.file = file
		pipe.appending = appending
	}
	return true
}

func (p *parser) parameter() node {
	start := p.pos
	for !p.endsWord(0) && !among(p.at(0), ":.[") {
		if among(p.at(0), `'"`) {
			p.pos = start
			return p.bareWord()
		}
		p.pos++
	}
	param := &parameterExpr{place: p.since(start), name: p.src[start+1 : p.pos]}
	if p.accept(":") {
		p.spaces()
		param.value = p.argumentList()
	}
	return param
}

func (p *parser) argumentList() node { return p.commaList(p.argument) }

func (p *parser) argument() node {
	start := p.pos
	switch {
	case p.startsVariable():
		if v := p.variable(); p.endsWord(0) || among(p.at(0), ".[") || p.has("::") {
			return p.postfix(v)
		}
		p.pos = start
	case among(p.at(0), `({'"@`) || p.has("$("):
		return p.postfix(p.primary())
	}
	return p.bareWord()
}

// verbatim reads --% and what follows it, which PowerShell hands on unread.
func (p *parser) verbatim() node {
	start := p.pos
	for quoted := false; !p.eof() && !among(p.at(0), "\r\n") && (quoted || p.at(0) != '|'); p.pos++ {
		quoted = quoted != (p.at(0) == '"')
	}
	return &literal{p.since(start), p.src[start:p.pos]}
}
