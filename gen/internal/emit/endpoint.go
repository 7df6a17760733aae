package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// messages returns an endpoint's request type and, if it has one, its reply type.
func messages(e *model.Endpoint) []model.Type {
	if e.Reply == nil {
		return []model.Type{e.Request}
	}
	return []model.Type{e.Request, *e.Reply}
}

// stub returns the runtime's interface for sending to an endpoint, and its type arguments.
func (f *file) stub(e *model.Endpoint) (kind string, typeArgs []jen.Code) {
	if e.Reply == nil {
		return "Terminator", []jen.Code{f.typ(e.Request)}
	}
	return "Endpoint", []jen.Code{f.typ(e.Request), f.typ(*e.Reply)}
}

// client adds a service's client struct and its constructor.
func (f *file) client(service model.Service) {
	var mentioned []model.Type
	for _, e := range service.Endpoints {
		mentioned = append(mentioned, messages(e)...)
	}
	for _, topic := range service.Topics {
		mentioned = append(mentioned, topic.Event)
	}
	node := param("node", mentioned...)

	var fields, values []jen.Code
	for _, e := range service.Endpoints {
		kind, typeArgs := f.stub(e)
		fields = append(fields, f.doc("client field", e, messages(e)...).Id(e.Name).Add(f.mats(kind)).Types(typeArgs...))
		values = append(values, jen.Id(e.Name).Op(":").Add(f.codegen("New"+kind)).Types(typeArgs...).Call(f.withKey(e, jen.Id(node), jen.Lit(e.ID))...))
	}
	for _, topic := range service.Topics {
		fields = append(fields, f.doc("topic field", topic, topic.Event).Id(topic.Name).Add(f.mats("Topic")).Types(f.typ(topic.Event)))
		values = append(values, jen.Id(topic.Name).Op(":").Add(f.codegen("NewTopic")).Types(f.typ(topic.Event)).Call(jen.Id(node), jen.Lit(topic.ID)))
	}

	client := service.ClientName()
	f.add(f.doc("client", service).Type().Id(client).Struct(spaced(fields)...))
	f.add(f.doc("constructor", service).
		Func().Id(service.ConstructorName()).Params(f.node(node)).Op("*").Id(client).
		Block(jen.Return(jen.Op("&").Id(client).Custom(jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}, values...))))
}

// hostFunction adds the Host function of an endpoint with one stage.
func (f *file) hostFunction(e *model.Endpoint) {
	host, results := "HostTerminator", jen.Error()
	if e.Reply != nil {
		host, results = "HostFunc", jen.Params(f.typ(*e.Reply), jen.Error())
	}
	handle := jen.Id("handle").Func().Params(f.context(), jen.Op("*").Add(f.mats("Stage")), f.typ(e.Request)).Add(results)
	f.add(f.doc("host function", e, messages(e)...).Add(f.hostSignature(e, handle)).Block(
		f.codegen(host).Call(jen.Id("node"), jen.Lit(e.ID), jen.Id("handle"), f.hostOptions(e)),
	))
}

func (f *file) hostSignature(e *model.Endpoint, handlers jen.Code) jen.Code {
	return jen.Func().Id(e.HostName()).Params(f.node("node"), handlers, f.options("HostOption"))
}
