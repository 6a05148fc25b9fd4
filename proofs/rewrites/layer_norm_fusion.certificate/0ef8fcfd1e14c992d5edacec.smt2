; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: ((u0 - u1*u2)*u3*u4 + u5 = (u0 - u1*u2)*u3*u4 + u5) = true
(set-logic ALL)
(declare-fun x1 () Real)
(declare-fun x2 () Real)
(declare-fun x3 () Real)
(assert (> x3 0.0))
(declare-fun x4 () Real)
(assert (> x4 0.0))
(declare-fun x5 () Real)
(declare-fun x6 () Real)
(define-fun t1 () Real (+ (* (* (+ x1 (* (* x2 x3) (- 1.0))) x4) x5) x6))
(assert (not (= (= t1 t1) true)))
(check-sat)
