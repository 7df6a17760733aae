package emit

import (
	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

func (f *file) subscribe(topic *model.Topic) {
	handle := jen.Id("handle").Func().Params(f.context(), jen.Op("*").Add(f.mats("Stage")), f.typ(topic.Event)).Error()
	f.add(f.doc("subscribe", topic, topic.Event).
		Func().Id(topic.SubscribeName()).Params(f.node("node"), jen.Id("id").String(), handle, f.options("HostOption")).
		Block(f.codegen("Subscribe").Call(jen.Id("node"), jen.Lit(topic.ID), jen.Id("id"), jen.Id("handle"), jen.Id("options"))))
}

func (f *file) listen(topic *model.Topic) {
	handle := jen.Id("handle").Func().Params(f.context(), f.typ(topic.Event))
	f.add(f.doc("listen", topic, topic.Event).
		Func().Id(topic.ListenName()).Params(f.node("node"), handle, f.options("ListenOption")).
		Block(f.codegen("Listen").Call(jen.Id("node"), jen.Lit(topic.ID), jen.Id("handle"), jen.Id("options").Op("..."))))
}
