package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// flow adds everything for an endpoint with a state.
func (f *file) flow(flow *model.Flow) {
	f.stagesInterface(flow)
	f.hostStages(flow)
	f.statusAndCancel(flow.Endpoint)
	if flow.Receives != nil {
		f.replyTo(flow)
	} else {
		f.withState(flow)
	}
	for _, stage := range flow.Stages {
		if stage.Kind == model.Awaits {
			f.resume(flow, stage)
		}
	}
	f.add(f.doc("flow", flow).Type().Id(flow.TypeName()).Struct(spaced([]jen.Code{
		jen.Op("*").Add(f.mats("Stage")),
		f.doc("state", flow, flow.State).Id("State").Add(f.typ(flow.State)),
	})...))
	f.outcomes(flow)
}

func (f *file) stagesInterface(flow *model.Flow) {
	var methods []jen.Code
	handler := func(doc *jen.Statement, name string, input jen.Code) {
		methods = append(methods, doc.Id(name).
			Params(jen.Id("ctx").Add(f.context()), jen.Id("f").Op("*").Id(flow.TypeName()), input).
			Params(f.mats("Outcome"), jen.Error()))
	}
	if first := flow.Endpoint.Request; flow.Receives == nil {
		handler(f.doc("start handler", flow, first), "Start", jen.Id("request").Add(f.typ(first)))
	} else {
		handler(f.doc("reply handler", flow, first), "OnReply", jen.Id("reply").Add(f.typ(first)))
		handler(f.doc("failure handler", flow), "OnFailed", f.failureParam())
	}
	for _, stage := range flow.Stages {
		_, input := f.receiving(stage)
		handler(f.doc(string(stage.Kind)+" handler", stage, stage.Input), stage.HandlerName(), input)
		if name := stage.FailureHandlerName(); name != "" {
			handler(f.doc("catch handler", stage), name, f.failureParam())
		}
	}
	f.add(f.doc("interface", flow).Type().Id(flow.InterfaceName()).Interface(spaced(methods)...))
}

func (f *file) hostStages(flow *model.Flow) {
	method := func(name string) jen.Code { return jen.Id(flow.InterfaceName()).Dot(name) }
	first := f.codegen("StartStep").Call(method("Start"))
	if flow.Receives != nil {
		first = f.codegen("StartStep").Call(method("OnReply")).Dot("Catch").Call(method("OnFailed"))
	}
	args := []jen.Code{jen.Id("node"), jen.Lit(flow.Endpoint.ID), jen.Id("stages"), f.hostOptions(flow.Endpoint), jen.Line().Add(first)}
	for _, stage := range flow.Stages {
		args = append(args, jen.Line().Add(f.step(flow, stage)))
	}
	f.add(f.doc("host stages", flow, messages(flow.Endpoint)...).
		Add(f.hostSignature(flow.Endpoint, jen.Id("stages").Id(flow.InterfaceName()))).
		Block(f.codegen("HostStages").Call(append(args, jen.Line())...)))
}

func (f *file) replyTo(flow *model.Flow) {
	reply := flow.Endpoint.Request
	state := param("state", reply)
	f.add(f.doc("reply to", flow, flow.State).
		Func().Id(flow.ReplyToName()).Params(jen.Id(state).Add(f.typ(flow.State))).Add(f.mats("ReplyTo")).Types(f.typ(reply)).
		Block(jen.Return(f.codegen("NewReplyTo").Types(f.typ(reply)).Call(jen.Lit(flow.Endpoint.ID), jen.Id(state)))))
}

func (f *file) withState(flow *model.Flow) {
	e := flow.Endpoint
	node, state := param("node", messages(e)...), param("state", messages(e)...)
	kind, typeArgs := f.stub(e)
	f.add(f.doc("with state", flow, flow.State).
		Func().Id(flow.WithStateName()).Params(f.node(node), jen.Id(state).Add(f.typ(flow.State))).Add(f.mats(kind)).Types(typeArgs...).
		Block(jen.Return(f.codegen("New" + kind + "WithState").Types(typeArgs...).Call(f.withKey(e, jen.Id(node), jen.Lit(e.ID), jen.Id(state))...))))
}

// A flowStage is what a comment needs to name a stage's Resume function.
type flowStage struct {
	model.Stage
	Flow *model.Flow
}

func (f *file) resume(flow *model.Flow, stage model.Stage) {
	f.add(f.doc("resume", flowStage{stage, flow}, stage.Input).
		Func().Id(flow.ResumeName(stage)).
		Params(jen.Id("ctx").Add(f.context()), f.node("node"), jen.Id("key").String(), jen.Id("input").Add(f.typ(stage.Input)), f.options("SendOption")).Error().
		Block(jen.Return(f.codegen("Resume").Call(
			jen.Id("ctx"), jen.Id("node"), jen.Lit(flow.Endpoint.ID), jen.Lit(stage.Name), jen.Id("key"), jen.Id("input"), jen.Id("options"),
		))))
}

// outcomes adds the methods of the flow type.
func (f *file) outcomes(flow *model.Flow) {
	outcome := func(doc *jen.Statement, name string, input jen.Code, runtime string, args ...jen.Code) {
		f.add(doc.Func().Params(jen.Id("f").Op("*").Id(flow.TypeName())).Id(name).Params(input).Params(f.mats("Outcome"), jen.Error()).
			Block(jen.Return(f.codegen(runtime).Call(append([]jen.Code{jen.Id("f").Dot("Stage")}, args...)...))))
	}
	for _, stage := range flow.Stages {
		template := string(stage.Kind) + " outcome"
		switch stage.Kind {
		case model.Calls:
			request := stage.Callee.Request
			outcome(f.doc(template, stage, request), stage.Name, jen.Id("request").Add(f.typ(request)),
				"CallOutcome", f.withKey(stage.Callee, jen.Lit(stage.Name), jen.Lit(stage.Callee.ID), jen.Id("request"))...)
		case model.Gathers:
			request := stage.Callee.Request
			outcome(f.doc(template, stage, request), stage.Name, jen.Id("requests").Index().Add(f.typ(request)),
				"GatherOutcome", f.withKey(stage.Callee, jen.Lit(stage.Name), jen.Lit(stage.Callee.ID), jen.Id("requests"))...)
		case model.Takes:
			outcome(f.doc(template, stage, stage.Input), stage.Name, jen.List(jen.Id("input").Add(f.typ(stage.Input)), f.options("NextOption")),
				"NextOutcome", jen.Lit(stage.Name), jen.Id("input"), jen.Id("options").Op("..."))
		case model.Awaits:
			outcome(f.doc(template, flowStage{stage, flow}), stage.Name, jen.Id("key").String(),
				"AwaitOutcome", jen.Lit(stage.Name), jen.Id("key"))
		}
	}
	for _, g := range flow.Gotos {
		request := g.Target.Request
		outcome(f.doc("goto", g, request), g.Name, jen.Id("request").Add(f.typ(request)),
			"GotoOutcome", f.withKey(g.Target, jen.Lit(g.Target.ID), jen.Id("request"))...)
	}
	if reply := flow.Endpoint.Reply; reply != nil {
		outcome(f.doc("reply", flow, *reply), "Reply", jen.Id("reply").Add(f.typ(*reply)), "ReplyOutcome", jen.Id("reply"))
	} else {
		outcome(f.doc("end", flow), "End", jen.Null(), "EndOutcome")
	}
	outcome(f.doc("fail", flow), "Fail", f.failureParam(), "FailOutcome", jen.Id("failure"))
}

func (f *file) failureParam() jen.Code {
	return jen.Id("failure").Op("*").Add(f.mats("Failure"))
}
